package nodeplugin

import (
	"context"

	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
)

// barrier delays all calls of the driver until Start has done its work, because
// the driver has no Plugin to call before that.
type barrier chan struct{}

func (b barrier) open() { close(b) }

func (b barrier) pass(ctx context.Context) error {
	select {
	case <-b:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b barrier) options() []kubeletplugin.Option {
	return []kubeletplugin.Option{
		kubeletplugin.GRPCInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if err := b.pass(ctx); err != nil {
				return nil, err
			}
			return handler(ctx, request)
		}),
		kubeletplugin.GRPCStreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			if err := b.pass(stream.Context()); err != nil {
				return err
			}
			return handler(server, stream)
		}),
	}
}

type errorHandler = func(ctx context.Context, err error, msg string)

// handler returns the controller's ErrorHandler. Without one of its own, the driver gets recoverable errors.
func (b barrier) handler(own errorHandler, driver kubeletplugin.DRAPlugin) errorHandler {
	return func(ctx context.Context, err error, msg string) {
		switch {
		case b.pass(ctx) != nil:
		case own != nil:
			own(ctx, err, msg)
		default:
			driver.HandleError(ctx, recoverable(err), msg)
		}
	}
}
