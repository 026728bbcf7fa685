package nodeplugin

import (
	"context"
	"net"
	"path"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/node"
	"github.com/slicekeeper/slicekeeper/internal/node/disk"
	"github.com/slicekeeper/slicekeeper/internal/node/registration"
	"github.com/slicekeeper/slicekeeper/internal/node/socket"
)

const (
	// stateDir is in the plugin's directory.
	stateDir = "slicekeeper"
	// soleSocket is the Helper's name for the DRA socket without RollingUpdate.
	soleSocket = "dra.sock"
)

// sockets makes the Helper's sockets, and tells the node of the calls on them.
type sockets struct {
	node *node.Node
	// Either stays nil if the driver listens there itself.
	service, registrar *socket.Listener
}

func (s *sockets) options() []kubeletplugin.Option {
	return []kubeletplugin.Option{
		kubeletplugin.PluginListener(listenInto(&s.service)),
		kubeletplugin.RegistrarListener(listenInto(&s.registrar)),
		kubeletplugin.GRPCInterceptor(s.intercept),
	}
}

func listenInto(result **socket.Listener) func(context.Context, string) (net.Listener, error) {
	return func(_ context.Context, path string) (net.Listener, error) {
		listener, err := socket.Listen(path)
		if err != nil {
			return nil, err
		}
		*result = listener
		return listener, nil
	}
}

// place goes by the sockets' paths, since the Helper's options cannot be read.
func (s *sockets) place() (place node.Place) {
	var directory registration.Directory
	if s.registrar != nil {
		place.Registrar, directory.Registrar = s.registrar, s.registrar.Path()
	}
	if s.service != nil {
		directory.Service = s.service.Path()
		place.Service, place.Pods, place.Pod = s.service, directory, filepath.Base(directory.Service)
		place.Overlaps = place.Pod != soleSocket
		place.Dir = disk.Folder(filepath.Join(filepath.Dir(directory.Service), stateDir))
	}
	return place
}

func (s *sockets) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	switch path.Base(info.FullMethod) {
	case "GetInfo":
		s.node.Registration.Greeted(time.Now())
	case "NodePrepareResources", "NodeUnprepareResources":
		end := s.node.Calls.Begin(time.Now())
		defer func() { end(err == nil) }()
	}
	response, err = handler(ctx, request)
	if status, ok := request.(*registerapi.RegistrationStatus); ok {
		s.node.Hear(status, err)
	}
	return response, err
}
