package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/testcluster/memserver"
)

const (
	nodeRounds, nodeActionsPerRound = 2, 16
	// nodeStep is how often the kubelet, the scans and the judge get a turn.
	nodeStep = 250 * time.Millisecond
	// nodeSettleTime is enough for each of the plugin's timeouts, and a violation after it.
	nodeSettleTime = 90 * time.Second
)

// nodeStory is one node with its kubelet, its hardware and the pods of a driver.
// One goroutine plays all of them, and the judge.
type nodeStory struct {
	t      *testing.T
	seed   uint64
	chance chance
	trace  *trace
	judge  *nodeJudge

	startPlugin         func(*nodeStory, *process) plugin
	cluster             cluster
	registrationTimeout time.Duration
	// inventories is set if the driver leaves the layout to the library, and
	// movesPartitions if its scans miss a partition in use, as all miss a NIC.
	inventories, movesPartitions bool

	server  *memserver.Server
	disk    *memDisk
	rig     rig
	kubelet kubelet
	boots   int
	// pods has two during a rollout, the older one first.
	pods []*driverPod
	// rolledAt is when the last rollout ended.
	rolledAt time.Time
	claims   []*nodeClaim
	// named counts the pods and claims so far.
	named int

	// The plugins' goroutines read these: the claims on the server, and the pods that run, by name.
	storedClaims, listening sync.Map
}

func newNodeStory(t *testing.T, seed uint64, startPlugin func(*nodeStory, *process) plugin) *nodeStory {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &nodeStory{
		t: t, seed: seed, chance: chance(seed), trace: newTrace(), startPlugin: startPlugin,
		cluster:             clusterOf(pick(r, 34, 35, 36, 37, 38), map[string]bool{}).with(countersGate, true).with(taintsGate, !oneIn(r, 4)),
		registrationTimeout: pick(r, 0, time.Minute), inventories: oneIn(r, 2), movesPartitions: oneIn(r, 2),
		server: memserver.New(), disk: newMemDisk(chance(seed)), rig: newRig(),
	}
	s.trace.logf("%s, registration timeout %v, inventories %t", s.cluster, s.registrationTimeout, s.inventories)
	s.judge = newNodeJudge(s)
	s.server.SetRules(s.cluster)
	s.server.Observe(s.judge.stored)
	s.server.SetNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, UID: "node"},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: fmt.Sprintf("v1.%d.0", s.cluster.Minor)}},
	})
	return s
}

// play lets each round settle twice: with the troubles that it has led to, and without.
func (s *nodeStory) play() {
	s.startKubelet()
	s.addPod(flawless)
	s.pass(5 * time.Second)
	for round := 0; round < nodeRounds && !s.trace.failed(); round++ {
		for i := range nodeActionsPerRound {
			// Each action has its own generator, so that the twin meets the same ones whatever it has offered.
			r := rand.New(rand.NewPCG(s.seed, uint64(1+round*nodeActionsPerRound+i)))
			nodeActions[r.IntN(len(nodeActions))](s, r)
			s.pass(delay(r, pick(r, nodeStep, 2*time.Second, 15*time.Second, 30*time.Second)))
		}
		s.trace.logf("the node is left as it is")
		s.pass(nodeSettleTime)
		s.repair()
		s.pass(nodeSettleTime / 2)
		s.judge.expectQuiet(nodeSettleTime / 2)
	}
	for _, pod := range s.pods {
		s.end(pod, true)
	}
	time.Sleep(time.Minute) // Calls that were under way return.
}

// repair does what an operator would: mend the disk, start the kubelet, and roll back.
func (s *nodeStory) repair() {
	s.setDisk(diskFine)
	if !s.kubelet.running {
		s.startKubelet()
	}
	if len(s.pods) > 1 {
		s.removePod(1)
	}
	if s.pods[0].flaw != flawless {
		s.addPod(flawless)
		s.pass(15 * time.Second)
		s.removePod(0)
	}
}

// pass lets time pass, and the node do what is due.
func (s *nodeStory) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end) && !s.trace.failed(); {
		s.spreadNews()
		s.judge.look()
		for _, pod := range s.pods {
			s.runPod(pod)
		}
		s.runKubelet()
		time.Sleep(min(nodeStep, time.Until(end)))
		synctest.Wait()
		s.judge.look()
	}
}

func (s *nodeStory) routeOf(p *process) route { return route{p, s.server, &s.storedClaims} }

func (s *nodeStory) processes() (running []*process) {
	for _, pod := range s.pods {
		if pod.process != nil {
			running = append(running, pod.process)
		}
	}
	return running
}

func (s *nodeStory) newName(kind string) string {
	s.named++
	return fmt.Sprint(kind, "-", s.named)
}

func (s *nodeStory) addPod(f flaw) {
	pod := &driverPod{name: s.newName("plugin"), flaw: f}
	s.trace.logf("%s is created, with %s", pod.name, f)
	s.pods = append(s.pods, pod)
}

func (s *nodeStory) removePod(i int) {
	s.trace.logf("%s is deleted", s.pods[i].name)
	s.end(s.pods[i], false)
	s.pods, s.rolledAt = slices.Delete(s.pods, i, i+1), time.Now()
}

// runPod starts a container that is due, and lets its driver submit what has changed.
func (s *nodeStory) runPod(pod *driverPod) {
	if pod.process == nil && !time.Now().Before(pod.startAt) {
		s.start(pod)
	}
	p, scan := pod.process, s.rig.scan()
	if p != nil && time.Now().After(p.scanAt) && (!p.scanned || !slices.Equal(scan, p.scan)) {
		s.trace.logf("%s submits %v", p.name, scan)
		p.scan, p.scanned = scan, true
		p.plugin.submit(scan)
	}
}

func (s *nodeStory) start(pod *driverPod) {
	s.trace.logf("%s starts", pod.name)
	dice := s.chance.of("start of " + pod.name)
	p := &process{driverPod: pod, mount: &mount{memDisk: s.disk, process: pod.name}}
	s.listening.Store(pod.name, true)
	p.plugin = s.startPlugin(s, p)
	p.started = time.Now()
	p.scanAt = p.started.Add(delay(dice, pick(dice, nodeStep, nodeStep, 10*time.Second)))
	p.registerAt = p.started.Add(delay(dice, pick(dice, time.Second, time.Second, time.Second, 25*time.Second)))
	pod.process = p
	s.spreadNews()

	for _, c := range checkups {
		if c.source == polledSource {
			p.plugin.report(c, s.rig.findings[c].sick)
		}
	}
	if pod.flaw == falseAlarms {
		for _, c := range betaCheckups {
			p.plugin.report(c, true)
		}
	}
}

// end ends a pod's process. One that is killed neither writes nor saves any more.
func (s *nodeStory) end(pod *driverPod, killed bool) {
	p := pod.process
	if p == nil {
		return
	}
	pod.process = nil
	if !killed {
		p.plugin.stop()
	}
	p.ended.Store(true)
	p.mount.end()
	s.listening.Delete(pod.name)
	if killed {
		p.plugin.stop()
	}
}

func (p *process) misses(wanted part) bool { return p.scanned && !slices.Contains(p.scan, wanted) }

func (s *nodeStory) setDisk(state diskState) {
	s.trace.logf("the disk is %s", state)
	s.disk.set(state)
	// The other pod reads the claims twice a second, and may have yet to see the newest.
	if reads, _ := s.disk.works(); !reads && len(s.processes()) > 1 {
		for _, c := range s.claims {
			if c.news != nil && time.Since(c.news.at) < time.Second {
				c.news = nil
			}
		}
	}
}

// newsFor returns something that some processes have just been told.
func (s *nodeStory) newsFor(witnesses ...*process) *news {
	n := &news{knownTo: sets.New(witnesses...), at: time.Now()}
	s.spread(n)
	return n
}

// spread works out who can know some news by now. It goes by the disk's health, and not by what is on it.
func (s *nodeStory) spread(n *news) {
	if n == nil {
		return
	}
	reads, writes := s.disk.works()
	n.saved = n.saved || writes && n.knownTo.HasAny(s.processes()...)
	if n.saved && reads {
		n.knownTo.Insert(s.processes()...)
	}
}

// inDoubt reports whether the disk has kept some news from a running process.
func (s *nodeStory) inDoubt(n *news) bool { return n != nil && !n.knownTo.HasAll(s.processes()...) }

func (s *nodeStory) spreadNews() {
	for _, f := range s.rig.findings {
		s.spread(f.news)
	}
	for _, c := range s.claims {
		if s.spread(c.news); s.inDoubt(c.news) {
			s.trace.logf("the disk has kept %s from a process", c.name)
			c.news = nil
		}
	}
}
