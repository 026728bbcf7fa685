package health

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestBadDeclarationsAreRefused(t *testing.T) {
	for want, sources := range map[string]Sources{
		"s[0].Name: Invalid":     {{}},
		"s[1].Name: Duplicate":   {{Name: "a"}, {Name: "a"}},
		"s[0].TaintKey: Invalid": {{Name: "a", TaintKey: "a=b"}},
		"s[0].Timeout: Invalid":  {{Name: "a", Timeout: -1}},
		"s: Too many":            make(Sources, maxSources+1),
	} {
		assert.ErrorContains(t, sources.Validate(field.NewPath("s")).ToAggregate(), want)
	}
}

func TestASourceHasTheTaintKeyOfTheReleaseThatRuns(t *testing.T) {
	dir, report := t.TempDir(), device("xid", Unhealthy, "")
	report.TaintValue = "48"
	tr := open(t, dir, "boot", Source{Name: "xid", TaintKey: "gpu.example/xid"})
	require.NoError(t, tr.Report(report))
	assert.Equal(t, []string{"gpu.example/xid=48:NoSchedule"}, tr.taints())
	tr.stop()
	assert.Equal(t, []string{"xid=48:NoSchedule"}, open(t, dir, "boot", Source{Name: "xid"}).taints())
}

func TestWhichReportsOutlastARestart(t *testing.T) {
	for name, test := range map[string]struct {
		before, after Sources
		stays         bool
	}{
		"nothing is declared":      {nil, nil, true},
		"it is declared":           {nil, Sources{{Name: "xid"}}, true},
		"a rollback lacks it":      {Sources{{Name: "xid"}}, Sources{{Name: "ecc"}}, false},
		"it ends with the process": {Sources{{Name: "xid", EndsWithProcess: true}}, nil, false},
		"it now does":              {nil, Sources{{Name: "xid", EndsWithProcess: true}}, false},
		"it was never declared":    {Sources{{Name: "ecc"}}, nil, false},
	} {
		dir := t.TempDir()
		tr := open(t, dir, "boot", test.before...)
		assert.Equal(t, name == "it was never declared", tr.Report(set("xid", Fatal)) != nil, name)
		assert.Len(t, tr.taints(), 1, name)
		tr.stop()

		tr = open(t, dir, "boot", test.after...)
		assert.Equal(t, test.stays, len(tr.taints()) > 0, name)
		tr.stop()
		assert.Equal(t, test.stays, len(open(t, dir, "boot").taints()) > 0, "%s: a later release must not find it again", name)
	}
}

func TestANewerPodsOwnSourcesCountWhileItRuns(t *testing.T) {
	dir := t.TempDir()
	older, newer := open(t, dir, "boot", Source{Name: "ecc"}), open(t, dir, "boot", Source{Name: "link"})
	older.SetNewerPods("newer")
	require.NoError(t, newer.Report(set("link", Fatal)))
	newer.stop()
	older.sync()
	assert.Equal(t, []string{"link:NoExecute"}, older.taints())
	older.SetNewerPods()
	assert.Empty(t, older.taints())
}

func TestASilentSourceLeavesNoDeviceHealthyAndLiftsNoTaint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := open(t, t.TempDir(), "boot", Source{Name: "poll", Timeout: time.Minute})
		time.Sleep(time.Minute - 1)
		assert.Equal(t, "HEALTHY", tr.kubelet())
		time.Sleep(time.Nanosecond)
		assert.Equal(t, "UNKNOWN poll: no recent report", tr.kubelet())
		require.NoError(t, tr.Report(device("poll", Healthy, "")))
		assert.Equal(t, "HEALTHY", tr.kubelet())

		require.NoError(t, tr.Report(device("poll", Unhealthy, "hot")))
		time.Sleep(time.Hour)
		assert.Equal(t, "UNHEALTHY poll: hot; poll: no recent report", tr.kubelet())
		assert.Len(t, tr.taints(), 1)
	})
}

func TestAnOperatorCanClearReports(t *testing.T) {
	for name, clear := range map[string]func(*tracker, string) error{
		"the file":   func(_ *tracker, dir string) error { return os.Remove(filepath.Join(dir, "health.json")) },
		"the folder": func(_ *tracker, dir string) error { return os.RemoveAll(dir) },
		"a call": func(tr *tracker, _ string) error {
			return tr.Clear(sets.New(tr.Entries()[0].Key(), tr.Entries()[1].Key()))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "state")
			tr := open(t, dir, "boot", Source{Name: "saved"}, Source{Name: "unsaved", EndsWithProcess: true})
			for range 2 {
				require.NoError(t, tr.Report(set("saved", Fatal)))
				require.NoError(t, tr.Report(set("unsaved", Fatal)))
				synctest.Wait()
				require.NoError(t, clear(tr, dir))
				time.Sleep(time.Second)
				assert.Empty(t, tr.taints(), name)
				assert.Empty(t, tr.Entries(), name)
			}
			assert.Empty(t, open(t, dir, "boot").taints(), name)
		})
	}
}

func TestAFlappingTaintIsSetAtOnceAndLiftedLate(t *testing.T) {
	for _, mild := range []State{Healthy, Unhealthy} {
		synctest.Test(t, func(t *testing.T) {
			tr := open(t, t.TempDir(), "boot")
			for range 100 {
				require.NoError(t, tr.Report(device("link", Fatal, "")))
				require.Equal(t, []string{"link:NoExecute"}, tr.taints())
				time.Sleep(time.Second)
				require.NoError(t, tr.Report(device("link", mild, "")))
				time.Sleep(time.Second)
			}
			time.Sleep(calm - 2*time.Second)
			assert.Equal(t, []string{"link:NoExecute"}, tr.taints())
			time.Sleep(2 * time.Second)
			assert.NotContains(t, tr.taints(), "link:NoExecute")
			assert.Len(t, tr.tainted[1:], 2*(freeLifts+1), "each of these is a write")
		})
	}
}
