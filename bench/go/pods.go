package main

import (
	"context"
	"os"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func valueOf(pod *corev1.Pod) int {
	for _, status := range pod.Status.ContainerStatuses {
		if !status.Ready {
			return 0
		}
	}
	value, err := strconv.Atoi(pod.Annotations["value"])
	must(err)
	return value
}

// runPods is a controller of all Pods, which reads each one and each change.
func runPods() {
	manager := newManager()
	count, target := number("COUNT"), number("TARGET")
	var lock sync.Mutex
	values, sum := map[types.UID]int{}, 0
	reconcilePod := func(_ context.Context, pod *corev1.Pod) (ctrl.Result, error) {
		value := valueOf(pod)
		lock.Lock()
		defer lock.Unlock()
		before, isKnown := values[pod.UID]
		values[pod.UID] = value
		sum += value - before
		if !isKnown && len(values) == count {
			say("converged", fields{"sum": sum})
		} else if sum == target {
			say("updated", fields{})
		}
		return ctrl.Result{}, nil
	}
	must(ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(reconcile.AsReconciler(manager.GetClient(), reconcileFunc[*corev1.Pod](reconcilePod))))
	run(manager)
}

// runLister is a controller of Widgets, each of whose runs lists all the Pods of its namespace.
func runLister() {
	registerWidget()
	manager := newManager()
	api, finish, target := manager.GetClient(), progress(), number("TARGET")
	reconcileWidget := func(ctx context.Context, widget *Widget) (ctrl.Result, error) {
		var pods corev1.PodList
		must(api.List(ctx, &pods, client.InNamespace(os.Getenv("NAMESPACE"))))
		ready := 0
		for i := range pods.Items {
			ready += min(1, valueOf(&pods.Items[i]))
		}
		if ready != target {
			panic("the list is wrong")
		}
		finish(widget.Name)
		return ctrl.Result{}, nil
	}
	must(ctrl.NewControllerManagedBy(manager).For(&Widget{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 50}).
		Complete(reconcile.AsReconciler(api, reconcileFunc[*Widget](reconcileWidget))))
	run(manager)
}

// runMonitor caches all Pods without their Go type, as a tool that takes any kind must.
func runMonitor() {
	ctx := context.Background()
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	pods, err := cache.New(ctrl.GetConfigOrDie(), options)
	must(err)
	pod, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	_, err = pods.GetInformer(ctx, pod)
	must(err)
	go func() { must(pods.Start(ctx)) }()
	pods.WaitForCacheSync(ctx)

	must(pods.List(ctx, list, client.UnsafeDisableDeepCopy))
	sum := 0
	for _, item := range list.Items {
		value, err := strconv.Atoi(item.GetAnnotations()["value"])
		must(err)
		sum += value
	}
	say("converged", fields{"sum": sum})
	awaitCommand()
}
