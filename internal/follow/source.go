package follow

import "k8s.io/client-go/tools/cache"

// Source returns a source that starts with a plain list, never a streaming one.
// For that the server would walk all slices instead of using its node index, and
// client-go would sit out its backoff, up to a minute, after the context has ended.
func Source(list cache.ListWithContextFunc, watch cache.WatchFuncWithContext) cache.ListerWatcher {
	return plainList{&cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: watch}}
}

type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }
