package main

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Text string `json:"text"`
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

func registerWidget() {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
}

// runOperator gives each Widget a child, a status and an Event.
func runOperator() {
	registerWidget()
	manager := newManager()
	api, recorder, finish := manager.GetClient(), manager.GetEventRecorder("bench"), progress()
	reconcileWidget := func(ctx context.Context, widget *Widget) (ctrl.Result, error) {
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
		finish(widget.Name)
		return ctrl.Result{}, nil
	}
	must(ctrl.NewControllerManagedBy(manager).For(&Widget{}).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(reconcile.AsReconciler(api, reconcileFunc[*Widget](reconcileWidget))))
	run(manager)
}

type reconcileFunc[T client.Object] func(context.Context, T) (ctrl.Result, error)

func (f reconcileFunc[T]) Reconcile(ctx context.Context, object T) (ctrl.Result, error) {
	return f(ctx, object)
}
