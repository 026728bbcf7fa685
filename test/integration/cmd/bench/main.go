// Command bench measures this library and upstream's controller on the same API
// server, and prints the results as Markdown.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slicekeeper/slicekeeper/test/integration/controlplane"
)

var (
	only  = flag.String("only", "", "Run only the sections that match: comparisons, limited, fairness, requests, changes, plugin, scaling, fleet, listing.")
	work  = flag.String("work", "", "Of the comparisons, measure only those whose description contains this.")
	chart = flag.String("chart", "bin/performance.svg", "Where to write the chart of the comparisons.")
)

func main() {
	flag.Parse()
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	selected, err := regexp.Compile(*only)
	check(err)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, section := range []struct {
		name string
		run  func(*bench)
	}{
		{"comparisons", (*bench).comparisons}, {"limited", (*bench).limited}, {"fairness", (*bench).fairness},
		{"requests", (*bench).requests}, {"changes", (*bench).changes}, {"plugin", (*bench).plugin},
		{"scaling", (*bench).scaling}, {"fleet", (*bench).fleet}, {"listing", (*bench).listing},
	} {
		if selected.MatchString(section.name) {
			fmt.Printf("\n## %s\n\n", section.name)
			withServer(ctx, section.run)
		}
	}
}

// withServer gives each section an empty server, and stops it even on a panic.
func withServer(ctx context.Context, run func(*bench)) {
	cp, err := controlplane.Start(controlplane.Options{})
	check(err)
	defer func() { check(cp.Stop()) }()
	run(&bench{ctx: ctx, ControlPlane: cp})
}

// check ends the run, as no figure can be trusted after an error.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
