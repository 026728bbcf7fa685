// Package guest runs a cluster of one real node: a control plane on loopback, and
// a kubelet and containerd in QEMU, where they change nothing on the host.
//
// The guest's network exists only inside QEMU, and nothing may dial its addresses.
// So there are no pod logs and no exec; commands go through a serial port.
// hack/guest.sh builds the disk, from the directory root and more.
package guest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

const (
	// NodeName is the guest's host name.
	NodeName = "guest"
	// serviceIP is the address of the kubernetes Service.
	serviceIP = "10.0.0.1"
)

// Cluster is the control plane and the guest.
type Cluster struct {
	*controlplane.ControlPlane
	*machine

	dir         string
	front       *httptest.Server
	controllers *controlplane.Process
}

// Start starts the cluster, which has to be closed. The kubelet is still starting when it returns.
func Start(ctx context.Context) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "guest")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	token, tokens, ca := rand.Text(), filepath.Join(c.dir, "tokens.csv"), filepath.Join(c.dir, "ca.crt")
	chain, key, err := cert.GenerateSelfSignedCertKey(serviceIP, nil, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(ca, chain, 0o600), os.WriteFile(tokens, []byte(token+",system:node:"+NodeName+",node,system:nodes\n"), 0o600)); err != nil {
		return err
	}
	if c.ControlPlane, err = controlplane.Start(controlplane.Options{Scheduler: true, Flags: map[string]string{
		"token-auth-file": tokens, "disable-admission-plugins": "",
	}}); err != nil {
		return err
	}
	// Emulation can starve the kubelet for a while, which must not evict its pods.
	if c.controllers, err = controlplane.Run(filepath.Join(c.dir, "controllers.log"), filepath.Join(controlplane.Assets(), "kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--root-ca-file="+ca, "--node-monitor-grace-period=1h"); err != nil {
		return err
	}
	if c.front, err = serveFront(c.Config, chain, key); err != nil {
		return err
	}
	if c.machine, err = boot(ctx, c.dir, c.front.Listener.Addr().String()); err != nil {
		return err
	}

	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"host": {Server: "https://" + serviceIP, CertificateAuthorityData: chain}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"node": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"host": {Cluster: "host", AuthInfo: "node"}},
		CurrentContext: "host",
	})
	if err != nil {
		return err
	}
	_, err = c.Run(fmt.Sprintf("cat >/etc/kubernetes/kubeconfig <<'END'\n%sEND\nrestart-kubelet", kubeconfig))
	return err
}

// serveFront passes requests on to the API server, whose own certificate is not
// for the Service's address. It adds no credentials.
func serveFront(config *rest.Config, chain, key []byte) (*httptest.Server, error) {
	pair, pairErr := tls.X509KeyPair(chain, key)
	target, urlErr := url.Parse(config.Host)
	transport, transportErr := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err := errors.Join(pairErr, urlErr, transportErr); err != nil {
		return nil, err
	}
	// The guest's clients hang up whenever a scenario kills them.
	quiet := log.New(io.Discard, "", 0)
	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	})
	front.TLS, front.EnableHTTP2, front.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, true, quiet
	front.StartTLS()
	return front, nil
}

// Reboot resets the guest, and starts its kubelet again.
func (c *Cluster) Reboot() error {
	if err := c.reboot(); err != nil {
		return err
	}
	_, err := c.Run("restart-kubelet")
	return err
}

// Close ends the cluster and removes its files.
func (c *Cluster) Close() (err error) {
	if c.machine != nil {
		c.stop()
	}
	if c.front != nil {
		c.front.CloseClientConnections()
		c.front.Close()
	}
	if c.controllers != nil {
		c.controllers.Kill()
	}
	if c.ControlPlane != nil {
		err = c.Stop()
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}
