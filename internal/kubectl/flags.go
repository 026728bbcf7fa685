package kubectl

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// globalFlags are those that every command takes.
type globalFlags struct {
	config   *genericclioptions.ConfigFlags
	proxyURL string
	driver   string
}

func newGlobalFlags(root *cobra.Command) *globalFlags {
	g := &globalFlags{config: genericclioptions.NewConfigFlags(false).WithDeprecatedPasswordFlag()}
	g.config.CacheDir = nil // Nothing is cached.

	flags := root.PersistentFlags()
	g.config.AddFlags(flags)
	flags.StringVar(&g.driver, "driver", "", "Look only at this driver")
	if flags.Lookup(clientcmd.FlagProxyURL) == nil { // Not every release of cli-runtime has it.
		flags.StringVar(&g.proxyURL, clientcmd.FlagProxyURL, "", "The proxy through which to reach the API server")
	}
	return g
}

func (g *globalFlags) restConfig() (*rest.Config, error) {
	config, err := g.config.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("load kubeconfig: %w", err)
	}
	if g.proxyURL != "" {
		proxy, err := url.Parse(g.proxyURL)
		if err != nil {
			return nil, fmt.Errorf("--proxy-url: %w", err)
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	// Requests go one at a time, so a rate limit would only add pauses.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}
