package health

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1alpha1"

	"github.com/slicekeeper/slicekeeper/internal/controller/filtering"
	"github.com/slicekeeper/slicekeeper/internal/node/disk"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

var (
	partition = fixture.Partition("part", "gpu", 1, 1)
	submitted = input.Draft{Pool: "p", Specs: []body.Spec{{Devices: []resourceapi.Device{partition}}}}.Seal(validate.Rules{}, nil)
)

// tracker is a running one that has the device "part" of pool "p", and records its taints.
type tracker struct {
	*Tracker
	stop func()

	recordMu sync.Mutex
	// tainted has each list of taints that differs from the one before.
	tainted [][]resourceapi.DeviceTaint
}

func open(t *testing.T, dir, boot string, sources ...Source) *tracker {
	tr := &tracker{tainted: [][]resourceapi.DeviceTaint{nil}}
	tr.Tracker = NewTracker(Config{
		Driver: "D.example", Sources: sources, BootID: boot, Taint: tr.record, Report: func(err error) { t.Log(err) },
		Known: func() Known { return Known{Submitted: map[string]*input.Input{"p": submitted}} },
	})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { tr.File.Run(ctx, disk.Folder(dir)) })
	tr.stop = func() { cancel(); running.Wait() }
	t.Cleanup(tr.stop)
	tr.sync()
	tr.DropStrays()
	return tr
}

func (tr *tracker) sync() { _ = tr.File.Sync(time.Minute) }

func (tr *tracker) record(pools map[string]filtering.Health) {
	tr.recordMu.Lock()
	defer tr.recordMu.Unlock()
	taints := slices.Concat(pools["p"].Devices["part"], pools["p"].CounterSets["gpu"])
	if !body.Equal(taints, tr.tainted[len(tr.tainted)-1]) {
		tr.tainted = append(tr.tainted, taints)
	}
}

func (tr *tracker) taints() (taints []string) {
	tr.recordMu.Lock()
	defer tr.recordMu.Unlock()
	for _, taint := range tr.tainted[len(tr.tainted)-1] {
		taints = append(taints, strings.TrimPrefix(taint.String(), "health.d.example/"))
	}
	return taints
}

func (tr *tracker) kubelet() string {
	devices, _ := tr.ForKubelet(time.Now())
	return strings.TrimSpace(devices[0].GetHealth().String() + " " + devices[0].GetMessage())
}

func device(source string, state State, message string) Report {
	return Report{Pool: "p", Devices: []string{"part"}, Source: source, State: state, Message: message}
}

func set(source string, state State) Report {
	return Report{Pool: "p", CounterSet: "gpu", Source: source, State: state}
}

func TestWhatReportsAddUpTo(t *testing.T) {
	for name, test := range map[string]struct {
		reports []Report
		taints  []string
		kubelet string
	}{
		"none":    {nil, nil, "HEALTHY"},
		"remark":  {[]Report{device("heat", Healthy, "warm")}, nil, "HEALTHY heat: warm"},
		"warning": {[]Report{device("heat", Warning, "")}, []string{"heat:None"}, "HEALTHY heat: Warning"},
		"unknown": {[]Report{device("heat", Unknown, "")}, nil, "UNKNOWN heat: Unknown"},
		"mild after fatal": {
			[]Report{device("xid", Fatal, "79"), device("heat", Unhealthy, "hot"), device("ecc", Healthy, "")},
			[]string{"heat:NoSchedule", "xid:NoExecute"}, "UNHEALTHY xid: 79; heat: hot",
		},
		"taken back": {
			[]Report{device("xid", Fatal, "79"), device("heat", Unhealthy, "hot"), device("xid", Healthy, "")},
			[]string{"heat:NoSchedule"}, "UNHEALTHY heat: hot",
		},
		"a device does not clear its set": {
			[]Report{set("xid", Fatal), device("xid", Healthy, "")}, []string{"xid:NoExecute"}, "UNHEALTHY xid: Fatal",
		},
		"a device and its set": {
			[]Report{device("xid", Unhealthy, "a"), set("xid", Fatal)}, []string{"xid:NoSchedule", "xid:NoExecute"}, "UNHEALTHY xid: Fatal; xid: a",
		},
		"namesakes": {[]Report{
			{Pool: "q", Devices: []string{"part"}, CounterSet: "gpu", Source: "xid", State: Fatal},
			{Pool: "p", Devices: []string{"gpu"}, CounterSet: "part", Source: "xid", State: Fatal},
		}, nil, "HEALTHY"},
	} {
		tr := open(t, t.TempDir(), "boot")
		for _, report := range test.reports {
			require.NoError(t, tr.Report(report), name)
		}
		assert.Equal(t, test.taints, tr.taints(), name)
		assert.Equal(t, test.kubelet, tr.kubelet(), name)
	}
}

func TestFlawedReports(t *testing.T) {
	for want, test := range map[string]struct {
		edit    func(*Report)
		inForce bool
	}{
		"Pool: Invalid":             {func(r *Report) { r.Pool = "" }, false},
		"State: Unsupported":        {func(r *Report) { r.State = "Bad" }, false},
		"Devices: Required":         {func(r *Report) { r.Devices = nil }, false},
		"Devices: Too many":         {func(r *Report) { r.Devices = make([]string, MaxEntries+1) }, false},
		"Devices[0]: Invalid":       {func(r *Report) { r.Devices = []string{"eth0.100", "part"} }, true},
		"TaintValue: Invalid":       {func(r *Report) { r.TaintValue = "off the bus" }, true},
		"CounterSet: Invalid":       {func(r *Report) { r.CounterSet = "GPU" }, true},
		`Source: Invalid value: ""`: {func(r *Report) { r.Source = "" }, true},
		"it counts as source-":      {func(r *Report) { r.Source = "XID monitor" }, true},
	} {
		dir, report := t.TempDir(), device("xid", Fatal, "")
		test.edit(&report)
		tr := open(t, dir, "boot")
		assert.ErrorContains(t, tr.Report(report), want)
		tr.stop()
		assert.Equal(t, test.inForce, len(open(t, dir, "boot").taints()) == 1, want)
	}
}

func TestAnyMessageSuitsAPodsStatus(t *testing.T) {
	for _, message := range []string{"\xff", strings.Repeat("é", maxMessage), strings.Repeat("\xffa", maxMessage)} {
		short := shorten(message)
		assert.True(t, utf8.ValidString(short))
		assert.LessOrEqual(t, len(short), maxMessage)
		assert.NotEmpty(t, short)
	}
}

func TestATaintKeepsItsTimeUntilTheStateChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, began := open(t, t.TempDir(), "boot"), time.Now()
		for _, report := range []Report{device("xid", Unhealthy, "a"), device("xid", Unhealthy, "a"), device("xid", Unhealthy, "b"), device("xid", Fatal, "b")} {
			require.NoError(t, tr.Report(report))
			time.Sleep(time.Minute)
		}
		require.Len(t, tr.tainted, 3)
		assert.Equal(t, began.Unix(), tr.tainted[1][0].TimeAdded.Unix())
		assert.Equal(t, began.Add(3*time.Minute).Unix(), tr.tainted[2][0].TimeAdded.Unix())
	})
}

func TestReportsOutlastARestartButNotAReboot(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, "first")
	require.NoError(t, first.Report(set("xid", Fatal)))
	first.stop()
	assert.NotEmpty(t, open(t, dir, "first").taints())
	assert.NotEmpty(t, open(t, dir, "").taints(), "an unknown boot may be the same")
	assert.Empty(t, open(t, dir, "second").taints())
}

func TestOverlappingPodsShareTheirReports(t *testing.T) {
	dir := t.TempDir()
	older, newer := open(t, dir, "boot"), open(t, dir, "boot")
	require.NoError(t, older.Report(set("xid", Fatal)))
	require.NoError(t, newer.Report(set("heat", Unhealthy)))
	older.sync()
	newer.sync()
	older.sync()
	assert.Len(t, older.taints(), 2)
	assert.Equal(t, older.taints(), newer.taints())
}

func TestAReportThatCannotBeSavedIsInForce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		tr := open(t, dir, "boot")
		require.NoError(t, os.Mkdir(filepath.Join(dir, "health.json.new"), 0o700))
		assert.ErrorContains(t, tr.Report(set("xid", Fatal)), "health.json")
		assert.NotEmpty(t, tr.taints())
	})
}

func TestGoodNewsMakesRoomForBad(t *testing.T) {
	tr, many := open(t, t.TempDir(), "boot"), Report{Pool: "p", Source: "scan", State: Healthy}
	for i := range MaxEntries {
		many.Devices = append(many.Devices, fmt.Sprint("d", i))
	}
	require.NoError(t, tr.Report(many))
	require.NoError(t, tr.Report(set("xid", Fatal)))
	many.State = Unhealthy
	assert.ErrorContains(t, tr.Report(many), "the limit is 16384")
	assert.Equal(t, []string{"xid:NoExecute"}, tr.taints())
}

type stream struct {
	grpc.ServerStream
	ctx  context.Context
	sent chan int
}

func (s stream) Context() context.Context { return s.ctx }

func (s stream) SendMsg(message any) error {
	s.sent <- len(message.(*healthapi.NodeWatchResourcesResponse).GetDevices())
	return nil
}

func TestTheStreamSendsNewsAtOnceAndRepeatsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, s, began := open(t, t.TempDir(), "boot"), stream{ctx: t.Context(), sent: make(chan int, 8)}, time.Now()
		go func() {
			assert.NoError(t, tr.Intercept(nil, s, &grpc.StreamServerInfo{FullMethod: "/v1.DRAResourceHealth/NodeWatchResources"}, nil))
		}()
		assert.Equal(t, 1, <-s.sent)

		require.NoError(t, tr.Report(Report{Pool: "p", Devices: fixture.Names(fixture.Devices("d", devicesPerMessage)), Source: "scan", State: Unknown}))
		assert.Equal(t, []int{devicesPerMessage, 1}, []int{<-s.sent, <-s.sent})
		assert.Zero(t, time.Since(began))
		<-s.sent
		assert.Equal(t, resendInterval, time.Since(began))
	})
}
