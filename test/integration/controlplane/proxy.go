package controlplane

import (
	"context"
	"io"
	"net"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// Proxy starts a load balancer on loopback that never refuses a connection: while
// the API server is down, it holds them. It returns an administrator's config for
// it, and a function that stops it.
func (cp *ControlPlane) Proxy() (config *rest.Config, stop func(), err error) {
	server, err := url.Parse(cp.Config.Host)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { forward(ctx, client, server.Host) })
		}
	})

	config = rest.CopyConfig(cp.Config)
	config.Host = "https://" + listener.Addr().String()
	return config, func() {
		cancel()
		_ = listener.Close()
		wg.Wait()
	}, nil
}

// forward joins a client to the server, once that is up, until either hangs up.
func forward(ctx context.Context, client net.Conn, address string) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer func() { _ = client.Close() }()

	var server net.Conn
	if wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var err error
		server, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil, nil
	}) != nil {
		return
	}
	defer func() { _ = server.Close() }()

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	pipe := func(to, from net.Conn) {
		defer hangUp()
		_, _ = io.Copy(to, from)
	}
	wg.Go(func() { pipe(server, client) })
	wg.Go(func() { pipe(client, server) })
	<-ctx.Done()
}
