package resourceslice

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/slicekeeper/slicekeeper/internal/controller/status"
	"github.com/slicekeeper/slicekeeper/internal/kube/ownership"
	"github.com/slicekeeper/slicekeeper/internal/pool/body"
	"github.com/slicekeeper/slicekeeper/internal/pool/input"
	"github.com/slicekeeper/slicekeeper/internal/pool/validate"
)

// Validate runs the checks that [Controller.PublishResources] would run in a
// controller with these options, and returns an [InvalidError] for each bad
// pool, joined. It needs no KubeClient. A server may still refuse what passes.
func Validate(options Options, resources DriverResources) error {
	if err := options.validate(false); err != nil {
		return err
	}
	scope, rules := options.scope(), options.rules()
	errs := []error{input.CheckPoolCount(len(resources.Pools))}
	for _, name := range slices.Sorted(maps.Keys(resources.Pools)) {
		errs = append(errs, checkScope(scope, name), refusal(name, draftPool(name, resources.Pools[name]).Seal(rules, nil)))
	}
	return status.JoinPools(errs...)
}

func checkScope(scope ownership.Scope, pool string) error {
	if err := scope.CheckPool(pool); err != nil {
		return invalidError(pool, []validate.Problem{{Slice: -1, Err: err}})
	}
	return nil
}

func draftPool(name string, pool Pool) input.Draft {
	specs, lost := body.FromPool(pool)
	d := input.Draft{Pool: name, Specs: specs, Settings: input.Settings{Generation: pool.Generation}}
	if len(lost) > 0 {
		d.Malformed = field.Forbidden(field.NewPath(lost[0]), "this release of slicekeeper cannot publish the field")
	}
	return d
}

// refusal returns why an input cannot be published, or nil.
func refusal(pool string, in *input.Input) error {
	if in.Valid() {
		return nil
	}
	return invalidError(pool, in.Problems)
}
