package target

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/fault"
	"github.com/slicekeeper/slicekeeper/internal/pool/feature"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
	"github.com/slicekeeper/slicekeeper/internal/testcluster/fixture"
)

// Pools are written as for fixture.Sketch, with "|" between slices. In an input,
// "?" makes the device before it invalid, and "~" gives it a malformed taint. In
// a result, "#" is the library's taint.

func specs(text string) (result []body.Spec) {
	for part := range strings.SplitSeq(text, "|") {
		spec := fixture.Sketch(strings.NewReplacer("?", "", "~", "", "#", "").Replace(part))
		words := slices.DeleteFunc(strings.Fields(part), func(word string) bool { return word[0] < 'a' })
		for i, word := range words {
			switch device := &spec.Devices[i]; word[len(word)-1] {
			case '?':
				fixture.SetString(device, "model", strings.Repeat("x", 65))
			case '~':
				device.Taints = append(device.Taints, resourceapi.DeviceTaint{Key: "no spaces", Effect: resourceapi.DeviceTaintEffectNoExecute})
			case '#':
				device.Taints = append(device.Taints, Taint)
			}
		}
		result = append(result, spec)
	}
	return result
}

func bodies(text string) []body.Body {
	if text == "" {
		return nil
	}
	return body.EncodeAll(specs(text))
}

func request(pool []body.Spec, settings input.Settings, withheld string, dropped feature.Set) Request {
	in := input.Draft{Pool: "p", Specs: pool, Settings: settings}.Seal(validate.Rules{NodeLocal: true}, nil)
	r := Request{Input: in, Dropped: dropped}
	for _, b := range in.Bodies {
		r.Devices = append(r.Devices, b.Devices())
	}
	for name := range strings.FieldsSeq(withheld) {
		r.Withheld = append(r.Withheld, Withholding{Device: name, Reason: "a rule"})
	}
	return r
}

// sketch lists the devices with their taints.
func sketch(t Target) string {
	marks := map[string]string{fixture.Unhealthy.Key: "!", fixture.Failed.Key: "*", Taint.Key: "#"}
	var words []string
	for device := range body.AllDevices(t.Bodies) {
		word := device.Name
		for _, taint := range device.Taints() {
			word += marks[taint.Key]
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func whole(t *testing.T, r Request, s Surroundings) Target {
	t.Helper()
	result, unfit := Whole(r, s)
	require.Nil(t, unfit)
	for device := range body.AllDevices(r.Input.Bodies) {
		offered := slices.ContainsFunc(slices.Collect(body.AllDevices(result.Bodies)), func(d body.Device) bool { return d.Name == device.Name && !IsWithheld(d) })
		withheld := slices.ContainsFunc(result.Withheld, func(o Withholding) bool { return o.Device == device.Name && o.Reason != "" })
		assert.NotEqual(t, offered, withheld, "%s has to be either published or explained", device.Name)
	}
	return result
}

const (
	card  = "S T|whole:SS left:S right:S other:T plain"
	chain = "S T U|a:S b:S:T|c:T d:U plain"
)

func TestNoReasonToWithholdADeviceFreesACounter(t *testing.T) {
	for name, test := range map[string]struct {
		input, withheld string
		dropped         feature.Set
		want            string
	}{
		"nothing is withheld":                  {card, "", 0, "whole left right other plain"},
		"a plain device goes":                  {card, "plain", 0, "whole left right other"},
		"a partition stays, tainted":           {card, "left", 0, "whole left# right other plain"},
		"a GPU that is all withheld goes":      {card, "whole left right", 0, "other plain"},
		"unless some of it evicts":             {"S|a:S* b:S", "a b", 0, "a*# b#"},
		"or is linked to one on offer":         {chain, "a b", 0, "a# b# c d plain"},
		"a device that evicts stays":           {"a* b!", "a b", 0, "a*#"},
		"without taints its GPU goes":          {card, "left", feature.Taints, "other plain"},
		"and all that is linked to it":         {chain, "a", feature.Taints, "d plain"},
		"a taint that is dropped":              {"S|whole:SS left:S! plain sick*", "", feature.Taints, "plain"},
		"dropped counters":                     {card, "", feature.PartitionableDevices, "whole other plain"},
		"a withheld partition keeps its share": {card, "whole", feature.PartitionableDevices, "other plain"},
		"a sick partition keeps its share":     {"S|whole:SS! left:S", "", feature.PartitionableDevices | feature.Taints, ""},
		"a gate that the pool doesn't need":    {card, "", feature.BindingConditions | feature.ListAttributes, "whole left right other plain"},
	} {
		t.Run(name, func(t *testing.T) {
			plain := request(specs(test.input), input.Settings{}, test.withheld, test.dropped)
			assert.Equal(t, test.want, sketch(whole(t, plain, Surroundings{})))

			flat := specs(strings.ReplaceAll(test.input, "|", " "))
			for _, inline := range []bool{false, true} {
				inventory := request(flat, input.Settings{Inventory: true}, test.withheld, test.dropped)
				assert.Equal(t, test.want, sketch(whole(t, inventory, Surroundings{Inline: inline})))
			}
		})
	}
}

func TestAnInvalidPartitionIsWithheldAsItsLastGoodCopy(t *testing.T) {
	for name, test := range map[string]struct {
		input, usable string
		dropped       feature.Set
		want          string
	}{
		"a plain device goes":                     {"a b?", "a b", 0, "a"},
		"its copy stays":                          {"S a:SS b:S?", "S|a:SS b:S", 0, "a b#"},
		"with its new taint":                      {"S a:SS b:S*?", "S|a:SS b:S#", 0, "a b#*"},
		"for a malformed taint":                   {"S a:SS b:S~", "S|a:SS b:S", 0, "a b#"},
		"once, if it is there twice":              {"S a:SS b:S b:S!", "S|a:SS b:S", 0, "a b!#"},
		"without a copy its GPU goes":             {"S T a:SS b:S? c:T", "", 0, "c"},
		"without taints too":                      {"S T a:SS b:S? c:T", "S T|a:SS b:S c:T", feature.Taints, "c"},
		"a copy of a set that is gone":            {"T a:T b:T?", "S T|a:T b:S", 0, ""},
		"a copy that is charged less":             {"S T a:T b:S:T? c", "S T|a:T b:S c", 0, "c"},
		"an undefined set, with a copy":           {"S a:SS b:X", "S|a:SS b:S", 0, "a b#"},
		"an undefined set, after a wipe":          {"S a:SS b:X c", "", 0, "c"},
		"an undefined set, on a newcomer":         {"S a:SS b:X c", "S|a:SS c", 0, "a c"},
		"no counters: no newcomer gets its share": {"S a:SS? b:S c:S", "a", feature.PartitionableDevices, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(specs(test.input), input.Settings{Inventory: true, SkipInvalid: true}, "", test.dropped)
			got := whole(t, r, Surroundings{Usable: bodies(test.usable)})
			assert.Equal(t, test.want, sketch(got))
			assert.IsType(t, fault.Invalid{}, got.Faults[0])
			for device := range body.AllDevices(got.Bodies) {
				assert.Equal(t, "model-a", *device.Decode().Attributes["model"].StringValue)
			}
			assert.Equal(t, test.want, sketch(whole(t, r, Surroundings{Stored: got.Bodies, Usable: got.Bodies})), "the next pass")
		})
	}
}

func TestADeviceThatTheServerRefusesIsInvalidUntilItChanges(t *testing.T) {
	skip, published := input.Settings{Inventory: true, SkipInvalid: true}, bodies("S|a:SS b:S")
	refused := Surroundings{Usable: published, Refusals: Refusals{"b": {{Device: bodies("b:S+")[0].Devices()[0], Reason: "no"}}}}
	assert.Equal(t, "a b#", sketch(whole(t, request(specs("S a:SS b:S+"), skip, "", 0), refused)))
	assert.Equal(t, "a b", sketch(whole(t, request(specs("S a:SS b:S"), skip, "", 0), refused)))

	refused.Refusals["b"] = append(refused.Refusals["b"], Refusal{Device: bodies("b:S#")[0].Devices()[0], Reason: "nor its copy"})
	assert.Empty(t, sketch(whole(t, request(specs("S a:SS b:S+"), skip, "", 0), refused)))
}

func TestADeviceWaitsForItsMoveLikeAnyOtherWithheldOne(t *testing.T) {
	r := request(specs(card), input.Settings{}, "", 0)
	assert.Equal(t, "whole left# right other", sketch(whole(t, r, Surroundings{Arriving: map[string]string{"left": "q", "plain": "q"}})))
}

func TestWithoutCountersWhatMayBeInUseIsPreferred(t *testing.T) {
	r := request(specs(card), input.Settings{}, "", feature.PartitionableDevices)
	got := whole(t, r, Surroundings{Stored: bodies("right")})
	assert.Equal(t, "left right other plain", sketch(got))
	assert.Equal(t, []fault.Fault{fault.FeatureGate{Gate: "DRAPartitionableDevices", Withheld: []string{"whole"}}}, got.Faults)
	assert.Zero(t, got.Bodies[0].Features()|got.Bodies[1].Features())

	r = request(specs(card), input.Settings{}, "left right", feature.PartitionableDevices)
	r.Reserved = got.Reserved
	assert.Equal(t, "other plain", sketch(whole(t, r, Surroundings{})), "both halves are off offer, and still in use")
}

func TestWithoutCountersAWithheldPartitionMayBeInUseOrNot(t *testing.T) {
	r := request(specs("S T|whole:SS left:S right:S* other:T"), input.Settings{}, "", feature.PartitionableDevices)
	for stored, want := range map[string]string{
		"whole right*#": "whole right*# other",
		"right*#":       "right*# other", // Either it or "whole" may be in use.
	} {
		got := whole(t, r, Surroundings{Stored: bodies(stored)})
		assert.Equal(t, want, sketch(got))
		next := r
		next.Reserved = got.Reserved
		assert.Equal(t, want, sketch(whole(t, next, Surroundings{Stored: got.Bodies})), "the next pass")
	}
}

func TestNoPartitionIsSafeOnceTheGateGoesOffUnderOnesThatOverlap(t *testing.T) {
	r := request(specs(card), input.Settings{}, "", feature.PartitionableDevices)
	got := whole(t, r, Surroundings{Stored: bodies(card)})
	assert.Equal(t, "other plain", sketch(got))
	reduced, _ := Reduced(r, Base{Bodies: bodies(card)})
	assert.Equal(t, "other plain", sketch(reduced))

	r.Reserved, r.Lost = reduced.Reserved, reduced.Lost
	assert.Equal(t, "other plain", sketch(whole(t, r, Surroundings{Stored: got.Bodies})), "the next pass")
}

func TestADroppedPartitionFreesNoCounterThatTheInputRedefines(t *testing.T) {
	smaller := specs("S|whole:SS right:S plain")
	smaller[0].SharedCounters[0] = fixture.CounterSet("set-s", 1, 1)
	for _, pool := range [][]body.Spec{smaller, specs("S|whole:SS right:SS plain")} {
		got, _ := Reduced(request(pool, input.Settings{}, "", feature.Taints), Base{Bodies: bodies("S|whole:SS left:S right:S plain")})
		assert.Equal(t, "plain", sketch(got))
	}
}

func TestOtherGatesThatAreOff(t *testing.T) {
	groups := func(lists ...string) func([]resourceapi.Device) bool {
		return func(devices []resourceapi.Device) bool {
			for i, list := range lists {
				field := reflect.ValueOf(&devices[i].ConsumesCounters[0]).Elem().FieldByName("CompatibilityGroups")
				if !field.IsValid() {
					return false
				}
				field.Set(reflect.ValueOf(strings.Fields(list)))
			}
			return true
		}
	}
	for name, test := range map[string]struct {
		gate   feature.Set
		change func([]resourceapi.Device) (possible bool)
		want   string
	}{
		"binding conditions": {feature.BindingConditions, func(d []resourceapi.Device) bool {
			d[1].BindsToNode, d[3].BindingConditions, d[3].BindingFailureConditions = new(true), []string{"up"}, []string{"down"}
			return true
		}, "a b# c"},
		"lists": {feature.ListAttributes, func(d []resourceapi.Device) bool {
			d[0].Attributes["peers"] = resourceapi.DeviceAttribute{IntValues: []int64{1}}
			return true
		}, "a b c plain"},
		"groups that exclude each other": {feature.CompatibilityGroups, groups("x", "y"), "c plain"},
		"a group, and none":              {feature.CompatibilityGroups, groups("x"), "c plain"},
		"groups without counters":        {feature.PartitionableDevices, groups("x", "x"), "a b c plain"},
		"other groups without counters":  {feature.PartitionableDevices, groups("x", "y"), "a c plain"},
		"a group that all are in":        {feature.CompatibilityGroups, groups("x y", "y"), "a b c plain"},
	} {
		t.Run(name, func(t *testing.T) {
			pool := specs("S T|a:S b:S c:T plain")
			if !test.change(pool[1].Devices) {
				t.Skip("this release of k8s.io/api lacks the field")
			}
			got := whole(t, request(pool, input.Settings{}, "", test.gate), Surroundings{})
			assert.Equal(t, test.want, sketch(got))
			assert.False(t, got.Bodies[1].Features().Has(test.gate))
			require.Len(t, got.Faults, 1)
			assert.Contains(t, fmt.Sprint(got.Faults[0]), test.gate.Name())
		})
	}
}

func TestAFullListOfTaintsMakesRoomForTheLibrarys(t *testing.T) {
	pool := specs("S|a:S")
	for i := range resourceapi.DeviceTaintsMaxLength - 1 {
		pool[1].Devices[0].Taints = append(pool[1].Devices[0].Taints, resourceapi.DeviceTaint{Key: fmt.Sprint("k", i), Effect: resourceapi.DeviceTaintEffectNone})
	}
	pool[1].Devices[0].Taints = append(pool[1].Devices[0].Taints, fixture.Failed)
	got := whole(t, request(pool, input.Settings{}, "a", 0), Surroundings{})
	assert.Equal(t, "a*#", sketch(got))
	assert.Len(t, got.Bodies[1].Devices()[0].Taints(), resourceapi.DeviceTaintsMaxLength)
}

func TestAnInventoryThatNeedsTooManySlicesIsRefused(t *testing.T) {
	var all body.Spec
	for i := range 8*input.MaxSlices + 1 {
		all.SharedCounters = append(all.SharedCounters, fixture.CounterSet(fmt.Sprint("s", i), 1, 1))
	}
	_, unfit := Whole(request([]body.Spec{all}, input.Settings{Inventory: true}, "", 0), Surroundings{})
	assert.Contains(t, fmt.Sprint(unfit), "it needs 4097 slices, and the limit is 4096")
}

func TestReducedContentOnlyOffersLess(t *testing.T) {
	limit := func(slice int, l Limit) Base { return Base{Limits: map[int]Limit{slice: l}} }
	for name, test := range map[string]struct {
		published, input, withheld string
		base                       Base
		dropped                    feature.Set
		want                       string
	}{
		"nothing arrives, no taint is lifted":    {"a b!|c d", "b c! d e?", "", Base{}, 0, "b! c! d"},
		"a rule":                                 {card, card, "left plain", Base{}, 0, "whole left# right other"},
		"a malformed taint":                      {"S|a:S b c", "S|a:S~ b~ c", "", Base{}, 0, "a# c"},
		"a partition that is left out":           {card, "S T|whole:SS right:S other:T bad?", "", Base{}, 0, "whole left# right other"},
		"by invalid input, without taints":       {card, "S T|whole:SS right:S other:T bad?", "", Base{}, feature.Taints, "other"},
		"by valid input, without taints":         {card, "S T|whole:SS right:S other:T", "", Base{}, feature.Taints, "whole right other"},
		"a taint that would be dropped":          {"S|a:S! b:S c", "S|a:S b:S c", "", Base{}, feature.Taints, "c"},
		"a taint that is refused":                {chain, "S T U|a:S! b:S:T|c:T d:U plain", "", limit(1, NoNewTaints), 0, "d plain"},
		"a slice that has to stay":               {chain, "S T U|a:S! b:S:T|c:T d:U plain!", "", limit(1, Unchanged), 0, "a b c d plain!"},
		"a partition that is linked to it":       {chain, "S T U|a:S b:S:T|c:T! d:U! plain", "", limit(1, Unchanged), feature.Taints, "a b c plain"},
		"a slice that is refused":                {chain, chain, "", limit(1, Empty), 0, "d plain"},
		"a slice of counter sets that is":        {chain, chain, "", limit(0, Empty), 0, "plain"},
		"unless it is linked to one that stays":  {chain, chain, "", Base{Limits: map[int]Limit{1: Unchanged, 2: Empty}}, 0, "a b c d plain"},
		"a partition that was published since":   {chain, chain, "", Base{Lacking: bodies("e:T")[0].Devices()}, 0, "d plain"},
		"a lost slice may hold any partition":    {chain, chain, "", Base{Salvaged: true}, 0, "plain"},
		"unless counters are beside all of them": {"S a:S b:S", "S|a:S b:S", "", Base{Salvaged: true}, 0, "a b"},
	} {
		test.base.Bodies = bodies(test.published)
		got, _ := Reduced(request(specs(test.input), input.Settings{}, test.withheld, test.dropped), test.base)
		assert.Equal(t, test.want, sketch(got), name)

		counterSets := sets.New[string]()
		for _, b := range got.Bodies {
			counterSets.Insert(b.CounterSets()...)
		}
		for device := range body.AllDevices(got.Bodies) {
			assert.True(t, counterSets.HasAll(device.CounterSets()...), name)
		}
	}
}

func TestASliceThatIsTooFullForATaintIsCutOrLosesTheDevice(t *testing.T) {
	published, sick := body.Spec{Devices: fixture.Devices("d", 100)}, body.Spec{Devices: fixture.Devices("d", 100)}
	sick.Devices[70].Taints = []resourceapi.DeviceTaint{fixture.Unhealthy}
	r := request([]body.Spec{sick}, input.Settings{}, "", 0)

	cut, origins := Reduced(r, Base{Bodies: []body.Body{body.Encode(published)}})
	assert.Equal(t, []int{0, 0}, origins)
	assert.Contains(t, sketch(cut), "d-70! ")

	fixed, _ := Reduced(r, Base{Bodies: []body.Body{body.Encode(published)}, Fixed: true})
	require.Len(t, fixed.Bodies, 1)
	assert.Len(t, fixed.Bodies[0].Devices(), 99)
}

func TestPartitionsThatWereStoredWithoutTheirCountersAreBadNews(t *testing.T) {
	const pool = "S T|whole:SS left:S other:T plain"
	r := request(specs(pool), input.Settings{}, "", feature.PartitionableDevices)
	got, _ := Reduced(r, Base{Bodies: bodies("|whole left other plain")})
	assert.Equal(t, "whole other plain", sketch(got), "the gate is off")

	r = request(specs(pool), input.Settings{}, "", 0)
	r.Stripped = Stripped{"whole": {gates: feature.PartitionableDevices}}
	got, _ = Reduced(r, Base{Bodies: bodies("S T|whole left:S other:T plain")})
	assert.Equal(t, "other plain", sketch(got), "admission strips them")
}

func TestMissingCountersAreBadNewsWhateverHasDroppedThem(t *testing.T) {
	for name, test := range map[string]struct{ stored, input, want string }{
		"beside charged partitions": {"S T|whole left:S other:T plain", "S T|whole:SS left:S other:T plain", "other plain"},
		"all of them":               {"S T|whole left other plain", "S T|whole:SS left:S other:T plain", "whole other plain"},
		"another device is invalid": {"S T|whole left:S other:T plain", "S T|whole:SS left:S other:T plain?", "other plain"},
		"the partition is invalid":  {"S T|whole left:S other:T plain", "S T|whole:SS? left:S other:T plain", "other plain"},
		"all that is stored fits":   {"S|left right:S", "S|whole:SS left:S right:S", "left right"},
	} {
		got, _ := Reduced(request(specs(test.input), input.Settings{}, "", 0), Base{Bodies: bodies(test.stored)})
		assert.Equal(t, test.want, sketch(got), name)
	}
}
