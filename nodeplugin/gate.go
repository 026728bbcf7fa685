package nodeplugin

import (
	"context"

	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
)

// gate holds back all calls of the driver until Start has done its work, because
// the driver has no Plugin to call before that.
type gate chan struct{}

func (g gate) open() { close(g) }

func (g gate) pass(ctx context.Context) error {
	select {
	case <-g:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g gate) options() []kubeletplugin.Option {
	return []kubeletplugin.Option{
		kubeletplugin.GRPCInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if err := g.pass(ctx); err != nil {
				return nil, err
			}
			return handler(ctx, request)
		}),
		kubeletplugin.GRPCStreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			if err := g.pass(stream.Context()); err != nil {
				return err
			}
			return handler(server, stream)
		}),
	}
}
