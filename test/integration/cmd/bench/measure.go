package main

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// median returns the middle of some durations, in milliseconds.
func median(samples int, measure func() time.Duration) float64 {
	results := make([]time.Duration, samples)
	for i := range results {
		results[i] = measure()
	}
	slices.Sort(results)
	return milliseconds(results[samples/2])
}

// cpu returns the CPU time that this process uses during work.
func cpu(work func()) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	work()
	return used() - before
}

// heap returns the live heap in MiB.
func heap() float64 {
	runtime.GC()
	runtime.GC() // The second empties sync.Pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// allocated returns the MiB that this process allocates during work.
func allocated(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)
}

var cpuMetric = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)`)

// serverCPU returns the CPU seconds that the API server uses during work.
func (b *bench) serverCPU(work func()) float64 {
	used := func() float64 {
		metrics := must(b.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(b.ctx))
		return must(strconv.ParseFloat(string(cpuMetric.FindSubmatch(metrics)[1]), 64))
	}
	before := used()
	work()
	return used() - before
}

func header(columns ...string) {
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// figure prints about three digits.
func figure(value float64, unit string) string {
	decimals := 0
	for limit := 10.0; value != 0 && value < limit*10 && decimals < 4; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + unit
}
