package legal_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/blang/semver/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/slicekeeper/slicekeeper/internal/pool/check"
	"github.com/slicekeeper/slicekeeper/legal"
)

var long = strings.Repeat

func attributeName(text string) string { return string(legal.AttributeName(text)) }

// Drivers have published these results. Never change one.
func TestGoldenResults(t *testing.T) {
	for text, want := range map[string]string{
		"gpu-0":         "gpu-0",
		"eth0.100":      "eth0-100-swn2nv4d",
		"eth0_100":      "eth0-100-wstopqfa",
		"0000:3B:00.0":  "0000-3b-00-0-74gvegvw",
		"0000:3b:00.0":  "0000-3b-00-0-wthyddto",
		"/dev/GPU--0\n": "dev-gpu-0-uy573qmp",
		"":              "4oymiquy",
		"é":             "jkmvk7sa",
		long("a", 63):   long("a", 63),
		long("a", 64):   long("a", 54) + "-77qfj7t2",
	} {
		assert.Equal(t, want, legal.DeviceName(text), "device name %q", text)
	}
	for text, want := range map[string]string{
		"pcieRoot":           "pcieRoot",
		"zone-2":             "zone_2_gedug3gj",
		"2nd":                "_2nd_yijwlr7k",
		"":                   "_4oymiquy",
		"Example.com/zone":   "Example.com/zone",
		"example.com/zone-2": "example.com/zone_2_gedug3gj",
		"a/b/c":              "a/b_c_xhrl5ona",
		"no domain/x":        "no_domain_x_qdth2ojp",
		long("a", 32):        long("a", 32),
		long("a", 33):        long("a", 23) + "_qutylsaf",
	} {
		assert.Equal(t, want, attributeName(text), "attribute name %q", text)
	}
	for text, want := range map[string]string{
		"":                 "",
		"Model é (rev. 2)": "Model é (rev. 2)",
		"a\xffb":           "a?b-ahhaeqos",
		long("x", 64):      long("x", 64),
		long("x", 65):      long("x", 55) + "-su34l7pr",
		long("é", 33):      long("é", 27) + "-62lmesxf",
	} {
		assert.Equal(t, want, legal.String(text), "string %q", text)
	}
	for text, want := range map[string]string{
		"1.2.3-rc.1+b.01":            "1.2.3-rc.1+b.01",
		"550.54":                     "550.54.0",
		"7":                          "7.0.0",
		"1.02.3":                     "1.2.3",
		"1.2.3.4":                    "1.2.3+4",
		" v1.2-rc1\n":                "1.2.0-rc1",
		"1.2.3-01":                   "1.2.3+01",
		"1.2.":                       "1.2.0",
		"22.31.1014 (MT_0000000359)": "22.31.1014+MT.0000000359",
		"1.2.3-" + long("a", 59):     "1.2.3+" + long("a", 58),
		"":                           "",
		"N/A":                        "",
		long("9", 19):                "",
	} {
		got, ok := legal.Version(text)
		assert.Equal(t, want, got, "version %q", text)
		assert.Equal(t, want != "", ok, "version %q", text)
	}
}

// texts returns seeded strings. They are made of few pieces, so many are legal and many nearly alike.
func texts() []string {
	pieces := []string{
		"a", "a", "b", "Z", "0", "1", "12", "007", "1.2.3", "1.2.3", "v", "-", "-", "_", ".", ".", "+", ":", "/", "a.example/",
		" ", "\n", "é", "\u212a", "\xff", long("x", 29), long("9", 18),
	}
	r := rand.New(rand.NewPCG(1, 0))
	all := make([]string, 20_000)
	for i := range all {
		for range r.IntN(7) {
			all[i] += pieces[r.IntN(len(pieces))]
		}
	}
	return all
}

func TestResultsAreLegalAndDistinctAndLegalTextIsKept(t *testing.T) {
	for name, kind := range map[string]struct {
		convert func(string) string
		isLegal func(string) bool
	}{
		"device name": {legal.DeviceName, func(s string) bool { return len(content.IsDNS1123Label(s)) == 0 }},
		"attribute name": {attributeName, func(s string) bool {
			// A server takes the Kelvin sign in a domain, as it turns into a lower-case k.
			return len(check.QualifiedName(resourceapi.QualifiedName(s), nil)) == 0 && !strings.Contains(s, "\u212a")
		}},
		"string": {legal.String, func(s string) bool { return len(s) <= resourceapi.DeviceAttributeMaxValueLength && utf8.ValidString(s) }},
	} {
		t.Run(name, func(t *testing.T) {
			sources, kept := map[string]string{}, 0
			for _, text := range texts() {
				result := kind.convert(text)
				require.True(t, kind.isLegal(result), "%q became %q", text, result)
				require.Equal(t, kind.isLegal(text), result == text, "%q became %q", text, result)
				if other, seen := sources[result]; seen {
					require.Equal(t, other, text, "both became %q", result)
				} else if result == text {
					kept++
				}
				sources[result] = text
			}
			assert.Greater(t, kept, 100)
			assert.Greater(t, len(sources)-kept, 100)
		})
	}
}

func TestVersionsAreLegalAndLegalOnesAreKept(t *testing.T) {
	tooLong := regexp.MustCompile(`\d{19}`)
	isLegal := func(s string) bool {
		_, err := semver.Parse(s)
		return err == nil && len(s) <= resourceapi.DeviceAttributeMaxValueLength
	}
	var kept, changed int
	for _, text := range texts() {
		result, ok := legal.Version(text)
		if isLegal(text) && !tooLong.MatchString(text) {
			require.Equal(t, text, result)
			kept++
		} else if ok {
			require.True(t, isLegal(result), "%q became %q", text, result)
			again, _ := legal.Version(result)
			require.Equal(t, result, again)
			changed++
		}
	}
	assert.Greater(t, kept, 100)
	assert.Greater(t, changed, 100)
}

func Example() {
	fmt.Println(legal.DeviceName("gpu-0"), legal.DeviceName("eth0.100"), legal.AttributeName("zone-2"))
	fmt.Println(legal.Version("550.54"))
	// Output:
	// gpu-0 eth0-100-swn2nv4d zone_2_gedug3gj
	// 550.54.0 true
}
