package registration

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/slicekeeper/slicekeeper/internal/node/socket"
)

// instance is a monitor with real sockets, on a clock that the test moves.
type instance struct {
	*Monitor
	service, registrar *socket.Listener
	warnings           []error
	t                  *testing.T
	now                time.Time
}

func node(t *testing.T) {
	t.Chdir(t.TempDir()) // Its path is too long for a socket.
	require.NoError(t, errors.Join(os.Mkdir("registry", 0o700), os.Mkdir("plugin", 0o700)))
}

func start(t *testing.T, pod string) *instance { return startWithin(t, pod, 0) }

func startWithin(t *testing.T, pod string, timeout time.Duration) *instance {
	service, serviceErr := socket.Listen("plugin/dra-" + pod + ".sock")
	registrar, registrarErr := socket.Listen("registry/" + pod + "-reg.sock")
	require.NoError(t, errors.Join(serviceErr, registrarErr))
	i := &instance{service: service, registrar: registrar, t: t, now: time.Now()}
	i.Monitor = New(i.now, Config{
		Service: service, Registrar: registrar, Pods: Directory{Service: service.Path(), Registrar: registrar.Path()},
		Timeout: timeout, Report: func(err error) { i.warnings = append(i.warnings, err) },
	})
	i.under(Kubelet{})
	t.Cleanup(i.stop)
	return i
}

func (i *instance) under(kubelet Kubelet) {
	i.config.Kubelet = func(context.Context) (Kubelet, error) { return kubelet, nil }
}

func (i *instance) stop() { _, _ = i.service.Close(), i.registrar.Close() }

func (i *instance) accept() {
	i.Hear(i.now, &registerapi.RegistrationStatus{PluginRegistered: true}, nil)
}

func (i *instance) reject() { i.Hear(i.now, &registerapi.RegistrationStatus{Error: "too old"}, nil) }

func (i *instance) after(d time.Duration) Verdict {
	i.now = i.now.Add(d)
	defer i.Note(i.t.Context(), i.now)
	return i.Check(i.t.Context(), i.now)
}

// asks reports whether a check makes a new registration socket.
func (i *instance) asks(d time.Duration) bool {
	// The link keeps the old socket's inode from being reused.
	require.NoError(i.t, os.Link(i.registrar.Path(), "old"))
	i.after(d)
	before, beforeErr := os.Stat("old")
	after, afterErr := os.Stat(i.registrar.Path())
	require.NoError(i.t, errors.Join(beforeErr, afterErr, os.Remove("old")))
	return !os.SameFile(before, after)
}

// connect opens a connection to the DRA socket, and returns the server's end.
func (i *instance) connect() net.Conn {
	client, err := net.Dial("unix", i.service.Path())
	require.NoError(i.t, err)
	i.t.Cleanup(func() { _ = client.Close() })
	conn, err := i.service.Accept()
	require.NoError(i.t, err)
	return conn
}

var fine = Verdict{Registered: true}

func TestWithoutAKubeletNothingIsAProblem(t *testing.T) {
	node(t)
	i := start(t, "a")
	assert.False(t, i.asks(time.Hour))
	require.NoError(t, os.Remove(i.registrar.Path()))
	assert.Zero(t, i.after(0))
	assert.FileExists(t, i.registrar.Path())
	require.NoError(t, errors.Join(os.RemoveAll("registry"), os.RemoveAll("plugin")))
	assert.Zero(t, i.after(0))
	assert.Zero(t, i.after(time.Hour))
}

func TestADeletedSocketIsMadeAnew(t *testing.T) {
	for _, path := range []string{"registry/a-reg.sock", "plugin/dra-a.sock"} {
		t.Run(path, func(t *testing.T) {
			node(t)
			i := start(t, "a")
			i.accept()
			require.NoError(t, os.Remove(path))
			verdict := i.after(0)
			assert.FileExists(t, path)
			assert.ErrorIs(t, verdict.Problem, errDeleted)
			assert.False(t, verdict.Withdraw)

			i.accept()
			assert.Equal(t, fine, i.after(time.Hour))
		})
	}
}

func TestASilentKubeletIsAskedAgainWhileTheDevicesAreOffOffer(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.accept()
	require.NoError(t, os.Remove(i.registrar.Path()))
	i.after(0)
	assert.False(t, i.asks(Patience-1))
	assert.False(t, i.after(0).Withdraw)
	assert.True(t, i.asks(1))
	verdict := i.after(0)
	assert.True(t, verdict.Withdraw && verdict.Lasting)
	assert.ErrorIs(t, verdict.Problem, ErrNotRegistered)

	i.accept()
	assert.Equal(t, fine, i.after(0))
}

func TestASocketThatCannotBeMadeAnewWithdraws(t *testing.T) {
	for dir, reason := range map[string]string{"registry": "its registration socket is gone", "plugin": "its DRA socket is gone"} {
		t.Run(dir, func(t *testing.T) {
			node(t)
			i := start(t, "a")
			i.accept()
			require.NoError(t, os.RemoveAll(dir))
			i.after(0)
			verdict := i.after(Patience)
			assert.True(t, verdict.Withdraw)
			assert.ErrorContains(t, verdict.Problem, reason)

			require.NoError(t, os.Mkdir(dir, 0o700))
			assert.True(t, i.after(0).Withdraw)
			i.accept()
			assert.Equal(t, fine, i.after(0))
		})
	}
}

func TestARegistrationIsWorthNothingWithoutTheDRASocket(t *testing.T) {
	node(t)
	i := start(t, "a")
	require.NoError(t, os.RemoveAll("plugin"))
	i.after(0)
	i.accept()
	assert.True(t, i.after(0).Withdraw)
}

func TestARejectionWithdrawsAtOnce(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.reject()
	assert.False(t, i.asks(0))
	verdict := i.after(0)
	assert.True(t, verdict.Withdraw)
	assert.False(t, verdict.Lasting || verdict.Awaited)
	assert.ErrorContains(t, verdict.Problem, "the kubelet rejected it: too old")
	assert.True(t, i.asks(Patience))
}

func TestAnUnacknowledgedRegistrationIsNone(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.Hear(i.now, &registerapi.RegistrationStatus{PluginRegistered: true}, assert.AnError)
	assert.ErrorIs(t, i.after(0).Problem, assert.AnError)
}

func TestARestartDoesNotPutDevicesBackOnOffer(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.reject()
	i.after(0)
	i.stop()

	i = start(t, "a")
	verdict := i.after(0)
	assert.True(t, verdict.Withdraw)
	assert.True(t, verdict.Awaited, "Wait waits")
	assert.False(t, verdict.Lasting)
	assert.ErrorContains(t, verdict.Problem, "too old")

	require.NoError(t, os.WriteFile("plugin/dra-gone.sock"+noteSuffix, nil, 0o600))
	i.accept()
	assert.Equal(t, fine, i.after(0))
	i.stop()
	left, err := os.ReadDir("plugin")
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAKubeletThatStopsCannotPrepareUntilItConnects(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.under(Kubelet{StaysConnected: true})
	conn := i.connect()
	i.accept()
	i.after(0)
	assert.Equal(t, fine, i.after(time.Hour))

	require.NoError(t, conn.Close())
	assert.False(t, i.asks(Patience-1))
	assert.Equal(t, fine, i.after(0))
	assert.True(t, i.asks(1))
	verdict := i.after(0)
	assert.True(t, verdict.Withdraw && verdict.Awaited)
	assert.ErrorIs(t, verdict.Problem, errNotConnected)
	assert.False(t, i.asks(time.Hour), "a kubelet that starts finds the socket, and a new one would make it drop the plugin")

	probe := i.connect()
	assert.True(t, i.after(0).Withdraw, "a brief connection is not enough")
	require.NoError(t, probe.Close())
	i.after(0)
	i.connect()
	i.after(0)
	assert.Equal(t, fine, i.after(0))
}

func TestAKubeletThatSaysRegisteredIsBelievedForAsLongAsItIsPatient(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.under(Kubelet{StaysConnected: true})
	i.accept()
	require.True(t, i.asks(Patience))

	i.accept()
	assert.False(t, i.asks(Patience-1))
	assert.Equal(t, fine, i.after(0))
	assert.False(t, i.asks(1), "it would say so again, and the devices would flap")
	assert.True(t, i.after(0).Withdraw)
}

func TestAKubeletThatHasBegunToRegisterGetsNoNewSocket(t *testing.T) {
	node(t)
	i := start(t, "a")
	i.reject()
	i.after(Patience - 1)
	i.Greeted(i.now)
	assert.False(t, i.asks(time.Second))
}

func TestAReadyKubeletThatNeverCallsIsReportedOnce(t *testing.T) {
	node(t)
	i := start(t, "a")
	assert.Zero(t, i.after(Patience))
	i.under(Kubelet{Ready: true})
	i.after(Patience - 1)
	assert.Empty(t, i.warnings)

	assert.Zero(t, i.after(1), "without a timeout the devices stay")
	i.after(time.Hour)
	require.Len(t, i.warnings, 1)
	assert.ErrorIs(t, i.warnings[0], ErrNotRegistered)
	assert.ErrorContains(t, i.warnings[0], "registration socket in registry")
}

func TestWithATimeoutNothingIsOfferedBeforeRegistration(t *testing.T) {
	node(t)
	i := startWithin(t, "a", time.Minute)
	verdict := i.after(time.Minute - 1)
	assert.Equal(t, Verdict{Problem: verdict.Problem, Waiting: true, Awaited: true}, verdict)
	verdict = i.after(1)
	assert.Equal(t, Verdict{Problem: verdict.Problem, Withdraw: true, Lasting: true}, verdict)
	assert.ErrorContains(t, verdict.Problem, "registration socket in registry")

	i.accept()
	assert.Equal(t, fine, i.after(0))
}

func TestAKubeletThatConnectsOnDemandIsLookedUpOnce(t *testing.T) {
	node(t)
	i, lookups := start(t, "a"), 0
	i.config.Kubelet = func(context.Context) (Kubelet, error) { lookups++; return Kubelet{}, nil }
	i.accept()
	assert.Equal(t, fine, i.after(time.Hour))
	assert.Equal(t, fine, i.after(time.Hour))
	assert.Equal(t, 1, lookups)
}

func TestAnOutageDoesNotExcuseAKubeletForGood(t *testing.T) {
	node(t)
	i, outage := start(t, "a"), true
	client := fake.NewClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.37.3"}},
	})
	client.PrependReactor("get", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return outage, nil, assert.AnError })
	i.config.Kubelet = KubeletOf(client.CoreV1().Nodes(), "n")
	i.accept()
	assert.Equal(t, fine, i.after(Patience))
	assert.Equal(t, fine, i.after(Patience/3-1))
	assert.Len(t, client.Actions(), 1)

	outage = false
	assert.ErrorIs(t, i.after(1).Problem, errNotConnected)
}

func TestOnlyARepeatedDenialExcusesAKubelet(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("get", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("nodes"), "n", assert.AnError)
	})
	kubelet := KubeletOf(client.CoreV1().Nodes(), "n")
	_, err := kubelet(t.Context())
	require.Error(t, err)
	found, err := kubelet(t.Context())
	require.NoError(t, err)
	assert.Zero(t, found)
}

func TestWhichKubeletsStayConnected(t *testing.T) {
	for version, want := range map[string]bool{"": false, "v1.33.9": false, "v1.34.0-gke.1": true, "v1.37.3+k3s1": true} {
		nodes := fake.NewClientset(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "n"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version}},
		}).CoreV1().Nodes()
		for name, want := range map[string]bool{"n": want, "unknown": false} {
			found, err := KubeletOf(nodes, name)(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, found.StaysConnected, version)
		}
	}
}

func TestARejectedPodLeavesTheSlicesToItsSibling(t *testing.T) {
	node(t)
	older, newer := start(t, "a"), start(t, "b")
	older.accept()
	newer.reject()
	assert.True(t, newer.after(0).Covered)
	assert.Equal(t, fine, older.after(0))

	older.reject()
	assert.False(t, older.after(0).Covered)
	assert.False(t, newer.after(0).Covered)

	older.accept()
	older.after(0)
	assert.True(t, newer.after(0).Covered)
	older.stop()
	assert.False(t, newer.after(0).Covered)
}

func TestSocketsThatASuccessorHasTakenAreLeftToIt(t *testing.T) {
	node(t)
	older := start(t, "a")
	older.accept()
	newer := start(t, "a")
	assert.False(t, older.asks(time.Hour))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	verdict := older.Check(ended, older.now)
	assert.True(t, verdict.Covered)
	assert.ErrorIs(t, verdict.Problem, errTaken)

	newer.stop()
	assert.False(t, older.after(0).Covered)
	assert.FileExists(t, older.registrar.Path())
	assert.FileExists(t, older.service.Path())
}

func TestANoteIsLeftOnceTheDiskAllows(t *testing.T) {
	node(t)
	i, note := start(t, "a"), "plugin/dra-a.sock"+noteSuffix
	require.NoError(t, os.Mkdir(note, 0o700))
	i.reject()
	i.after(0)
	require.NoError(t, os.Remove(note))
	i.after(time.Second)
	assert.FileExists(t, note)
}
