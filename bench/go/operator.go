package main

import (
	"context"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Text     string `json:"text"`
		EditedAt int64  `json:"editedAt,omitempty"`
	} `json:"spec"`
	Status struct {
		Text string `json:"text,omitempty"`
	} `json:"status"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	copied := *w
	w.ObjectMeta.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	copied := *l
	copied.Items = slices.Clone(l.Items)
	for i := range l.Items {
		l.Items[i].ObjectMeta.DeepCopyInto(&copied.Items[i].ObjectMeta)
	}
	return &copied
}

func runOperator() {
	count, err := strconv.Atoi(os.Getenv("COUNT"))
	must(err)
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
	manager, err := ctrl.NewManager(config(), ctrl.Options{
		Metrics: server.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{os.Getenv("NAMESPACE"): {}}},
	})
	must(err)
	api, recorder := manager.GetClient(), manager.GetEventRecorder("bench")

	var progress sync.Mutex
	done, latencies := map[string]bool{}, map[string]int64{}
	reconcileWidget := func(ctx context.Context, widget *Widget) (ctrl.Result, error) {
		progress.Lock()
		if _, isSeen := latencies[widget.Name]; !isSeen && widget.Spec.EditedAt != 0 {
			latencies[widget.Name] = time.Now().UnixMilli() - widget.Spec.EditedAt
		}
		progress.Unlock()

		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}}
		if _, err := controllerutil.CreateOrUpdate(ctx, api, child, func() error {
			child.Data = map[string]string{"text": widget.Spec.Text}
			return ctrl.SetControllerReference(widget, child, scheme.Scheme)
		}); err != nil {
			return ctrl.Result{}, err
		}
		if widget.Status.Text != widget.Spec.Text {
			isFirst := widget.Status.Text == ""
			widget.Status.Text = widget.Spec.Text
			if err := api.Status().Update(ctx, widget); err != nil {
				return ctrl.Result{}, err
			}
			if isFirst {
				recorder.Eventf(widget, nil, corev1.EventTypeNormal, "Synced", "Synced", "The child is in place")
			}
		}

		progress.Lock()
		defer progress.Unlock()
		if !done[widget.Name] {
			done[widget.Name] = true
			if len(done) == 1 {
				say("working", fields{})
			}
			if len(done) == count {
				say("converged", fields{})
			}
		}
		return ctrl.Result{}, nil
	}
	must(ctrl.NewControllerManagedBy(manager).For(&Widget{}).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(reconcile.AsReconciler(api, reconcileFunc(reconcileWidget))))
	go func() { must(manager.Start(context.Background())) }()
	say("ready", fields{})

	for {
		awaitCommand()
		progress.Lock()
		say("result", fields{"requests": requests.Load(), "latencies": latencies})
		progress.Unlock()
	}
}

type reconcileFunc func(context.Context, *Widget) (ctrl.Result, error)

func (f reconcileFunc) Reconcile(ctx context.Context, widget *Widget) (ctrl.Result, error) {
	return f(ctx, widget)
}
