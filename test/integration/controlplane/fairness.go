package controlplane

import (
	"context"
	"errors"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Confine returns the config of a new user who has every right, but the least share
// under API Priority and Fairness. On a default server that is three seats, and
// requests that exceed them are rejected.
func (cp *ControlPlane) Confine(ctx context.Context, user string) (config *rest.Config, lift func() error, err error) {
	bindings := cp.Client.RbacV1().ClusterRoleBindings()
	levels := cp.Client.FlowcontrolV1().PriorityLevelConfigurations()
	schemas := cp.Client.FlowcontrolV1().FlowSchemas()
	lift = func() error {
		ctx, options := context.WithoutCancel(ctx), metav1.DeleteOptions{}
		return errors.Join(
			schemas.Delete(ctx, user, options), levels.Delete(ctx, user, options), bindings.Delete(ctx, user, options))
	}

	_, bindingErr := bindings.Create(ctx, adminBinding(user), metav1.CreateOptions{})
	_, levelErr := levels.Create(ctx, narrowLevel(user), metav1.CreateOptions{})
	_, schemaErr := schemas.Create(ctx, flowOf(user), metav1.CreateOptions{})
	if err := errors.Join(bindingErr, levelErr, schemaErr); err != nil {
		return nil, nil, errors.Join(err, lift())
	}
	time.Sleep(2 * time.Second) // Lets the server put them into force.

	config = rest.CopyConfig(cp.Config)
	config.Impersonate.UserName = user
	return config, lift, nil
}

func adminBinding(user string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}
}

func narrowLevel(name string) *flowcontrolv1.PriorityLevelConfiguration {
	return &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
			Type: flowcontrolv1.PriorityLevelEnablementLimited,
			Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
				NominalConcurrencyShares: new(int32(1)),
				BorrowingLimitPercent:    new(int32(0)),
				LimitResponse:            flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
			},
		},
	}
}

// flowOf sends all requests of a user to the priority level of the same name.
func flowOf(user string) *flowcontrolv1.FlowSchema {
	all := []string{"*"}
	subject := flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: user}}
	rule := flowcontrolv1.ResourcePolicyRule{Verbs: all, APIGroups: all, Resources: all, ClusterScope: true}
	return &flowcontrolv1.FlowSchema{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		Spec: flowcontrolv1.FlowSchemaSpec{
			MatchingPrecedence:         500,
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: user},
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects:      []flowcontrolv1.Subject{subject},
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{rule},
			}},
		},
	}
}
