// Command workload is the container of the tests' pods. It leaves the variables
// of its devices in its termination message.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

func main() {
	hold := flag.String("hold", "", "Run until SIGTERM. The value is a name to find the process by.")
	flag.Parse()

	variables := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "DEVICE_") })
	if len(variables) == 0 {
		log.Fatal("The container has no devices.")
	}
	if err := os.WriteFile("/dev/termination-log", []byte(strings.Join(variables, "\n")+"\n"), 0o600); err != nil {
		log.Fatal(err)
	}
	if *hold != "" {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		<-ctx.Done()
	}
}
