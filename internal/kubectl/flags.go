package kubectl

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slicekeeper/slicekeeper/internal/kubectl/source"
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
	completeFlag(root, "driver", g.complete(driverNames))
	if flags.Lookup(clientcmd.FlagProxyURL) == nil { // Not every release of cli-runtime has it.
		flags.StringVar(&g.proxyURL, clientcmd.FlagProxyURL, "", "The proxy through which to reach the API server")
	}
	return g
}

func (g *globalFlags) connect() (*source.Cluster, error) {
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
	return source.Connect(config)
}

// open reads a dump, or the cluster if its path is empty.
func (g *globalFlags) open(cmd *cobra.Command, dump string) (source.Source, error) {
	if dump != "" {
		return source.ReadDump(dump, cmd.InOrStdin())
	}
	return g.connect()
}

const dumpUsage = `What "kubectl get -o yaml" has saved, or - for standard input, in place of the cluster`

// readFlags are those that pools and devices share.
type readFlags struct {
	dump, node, selector string
}

func newReadFlags(cmd *cobra.Command, global *globalFlags) *readFlags {
	r := &readFlags{}
	flags := cmd.Flags()
	flags.StringVar(&r.dump, "slices", "", dumpUsage)
	flags.StringVarP(&r.dump, "filename", "f", "", "The same as --slices")
	flags.StringVar(&r.node, "node", "", "Look only at what this node can use")
	flags.StringVarP(&r.selector, "selector", "l", "", "Look only at what the nodes with these labels can use")
	completeFlag(cmd, "node", global.complete(nodeNames))
	return r
}

// labelSelector returns nil if there is none.
func (r *readFlags) labelSelector() (labels.Selector, error) {
	if r.selector == "" {
		return nil, nil
	}
	selector, err := labels.Parse(r.selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	return selector, nil
}
