// Package statusz serves the status of a controller over HTTP: its pools, each
// device that is off offer and why, and the rules in force with what they match.
//
// The page names devices and rules, and asks for no credentials. Serve it where
// you would serve metrics.
package statusz

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/slicekeeper/slicekeeper/resourceslice"
)

// Handler answers with text for people, or with JSON if the request has the
// query format=json or accepts application/json.
func Handler(controller *resourceslice.Controller) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := newPage(controller.Status(), controller.Rules())
		w.Header().Set("Vary", "Accept")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// A write fails only if the client is gone.
		switch format := r.URL.Query().Get("format"); {
		case format == "json" || format == "" && strings.Contains(r.Header.Get("Accept"), "application/json"):
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(p)
		case format == "text" || format == "":
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = io.WriteString(w, p.text())
		default:
			http.Error(w, "format must be text or json", http.StatusBadRequest)
		}
	})
}

// page is the JSON form. Fields may be added, but none is renamed or removed.
type page struct {
	Error             string              `json:"error,omitempty"`
	RulesError        string              `json:"rulesError,omitempty"`
	ScanError         string              `json:"scanError,omitempty"`
	RegistrationError string              `json:"registrationError,omitempty"`
	Warnings          []string            `json:"warnings,omitempty"`
	StandBy           bool                `json:"standBy,omitempty"`
	Pools             []pool              `json:"pools"`
	Left              map[string][]string `json:"left,omitempty"`
	Rules             []rule              `json:"rules"`
}

type pool struct {
	Name             string              `json:"name"`
	State            resourceslice.State `json:"state"`
	Since            time.Time           `json:"since"`
	Error            string              `json:"error,omitempty"`
	Generation       int64               `json:"generation"`
	DevicesWanted    int                 `json:"devicesWanted"`
	DevicesPublished int                 `json:"devicesPublished"`
	DevicesOffered   int                 `json:"devicesOffered"`
	Tainted          []tainted           `json:"tainted,omitempty"`
	Kept             []string            `json:"kept,omitempty"`
	Withheld         []withheld          `json:"heldBack,omitempty"`
}

type tainted struct {
	Device string                  `json:"device"`
	Taint  resourceapi.DeviceTaint `json:"taint"`
	Source string                  `json:"source"`
}

type withheld struct {
	Device string `json:"device"`
	Reason string `json:"reason"`
}

type rule struct {
	Name    string              `json:"name"`
	Source  string              `json:"source"`
	Action  string              `json:"action"`
	Matches map[string][]string `json:"matches"`
}

func newPage(status resourceslice.Status, sources []resourceslice.RuleSource) page {
	p := page{
		Error: message(status.Err), RulesError: message(status.FilterErr), ScanError: message(status.ScanErr), RegistrationError: message(status.RegistrationErr),
		Warnings: status.FilterWarnings, StandBy: status.StandBy, Pools: []pool{}, Left: status.Left, Rules: []rule{},
	}
	for _, name := range slices.Sorted(maps.Keys(status.Pools)) {
		s := status.Pools[name]
		entry := pool{
			Name: name, State: s.State, Since: s.Since.UTC().Truncate(time.Second), Error: message(s.Err),
			Generation: s.Generation, DevicesWanted: s.DevicesWanted, DevicesPublished: s.DevicesPublished,
			DevicesOffered: s.DevicesOffered, Kept: s.Kept,
		}
		for _, device := range s.Tainted {
			entry.Tainted = append(entry.Tainted, tainted(device))
		}
		for _, omission := range s.Omitted {
			entry.Withheld = append(entry.Withheld, withheld(omission))
		}
		p.Pools = append(p.Pools, entry)
	}
	for _, source := range sources {
		for _, r := range source.Rules {
			p.Rules = append(p.Rules, rule{Name: r.Name, Source: source.Name, Action: r.Action, Matches: r.Matches})
		}
	}
	return p
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (p page) text() string {
	var out strings.Builder
	note := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "%s: %s\n", label, strings.ReplaceAll(text, "\n", "\n    "))
		}
	}
	if p.StandBy {
		out.WriteString("Standing by: another instance publishes, and its page has the details\n")
	}
	note("Error", p.Error)
	note("Error", p.ScanError)
	if !strings.Contains(p.Error, p.RegistrationError) {
		note("Error", p.RegistrationError)
	}
	note("The newest rules may not be in force", p.RulesError)
	for _, warning := range p.Warnings {
		note("Warning", warning)
	}
	if len(p.Pools) == 0 {
		out.WriteString("No pools\n")
	}
	for _, pool := range p.Pools {
		fmt.Fprintf(&out, "Pool %s: %s, %d of %d devices", pool.Name, pool.State, pool.DevicesPublished, pool.DevicesWanted)
		if pool.DevicesOffered < pool.DevicesPublished {
			fmt.Fprintf(&out, ", %d on offer", pool.DevicesOffered)
		}
		out.WriteString("\n")
		note("  Error", pool.Error)
		for _, device := range pool.Withheld {
			note("  "+device.Device, device.Reason)
		}
		for _, device := range pool.Tainted {
			note("  "+device.Device, fmt.Sprintf("tainted %s by %s", device.Taint, device.Source))
		}
		for _, device := range pool.Kept {
			note("  "+device, "missing from the driver's scan, and kept for a claim")
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(p.Left)) {
		note("No longer found in "+pool, strings.Join(p.Left[pool], ", "))
	}
	for _, rule := range p.Rules {
		fmt.Fprintf(&out, "Rule %s: %s, from %s\n", rule.Name, rule.Action, rule.Source)
		if len(rule.Matches) == 0 {
			out.WriteString("  matches nothing\n")
		}
		for _, pool := range slices.Sorted(maps.Keys(rule.Matches)) {
			note("  matches in "+pool, strings.Join(rule.Matches[pool], ", "))
		}
	}
	return out.String()
}
