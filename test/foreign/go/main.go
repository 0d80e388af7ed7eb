// An operator on controller-runtime. For each Site it keeps a ConfigMap, and a Secret that is made once.
// With -bug, it makes the Secret only in the run that has made the ConfigMap.
package main

import (
	"context"
	"flag"
	"log"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

type reconciler struct {
	client.Client
	hasBug bool
}

func newSite() *unstructured.Unstructured {
	site := &unstructured.Unstructured{}
	site.SetAPIVersion("foreign.example.com/v1")
	site.SetKind("Site")
	return site
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := newSite()
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	colour, _, _ := unstructured.NestedString(site.Object, "spec", "colour")
	meta := metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}

	// The client speaks protobuf for these built-in types.
	page := &corev1.ConfigMap{ObjectMeta: meta}
	outcome, err := controllerutil.CreateOrUpdate(ctx, r, page, func() error {
		page.Data = map[string]string{"colour": colour}
		return ctrl.SetControllerReference(site, page, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	if !r.hasBug || outcome == controllerutil.OperationResultCreated {
		if err := r.ensureSecret(ctx, site); err != nil {
			return ctrl.Result{}, err
		}
	}
	site.Object["status"] = map[string]any{"colour": colour}
	return ctrl.Result{}, r.Status().Update(ctx, site)
}

// ensureSecret never updates. The cache may still have the Secret of an earlier Site of this name.
func (r reconciler) ensureSecret(ctx context.Context, site client.Object) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: site.GetNamespace(), Name: site.GetName()}}
	if err := r.Get(ctx, client.ObjectKeyFromObject(site), secret); !apierrors.IsNotFound(err) {
		return err
	}
	if err := ctrl.SetControllerReference(site, secret, r.Scheme()); err != nil {
		return err
	}
	return r.Create(ctx, secret)
}

func main() {
	hasBug := flag.Bool("bug", false, "have the bug")
	flag.Parse()
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics:                 server.Options{BindAddress: "0"},
		LeaderElection:          true,
		LeaderElectionID:        "sites",
		LeaderElectionNamespace: "default",
	})
	if err != nil {
		log.Fatal(err)
	}
	builder := ctrl.NewControllerManagedBy(manager).For(newSite())
	err = builder.Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Complete(reconciler{manager.GetClient(), *hasBug})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(manager.Start(ctrl.SetupSignalHandler()))
}
