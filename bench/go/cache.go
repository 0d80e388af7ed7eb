package main

import (
	"context"
	"os"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runCache caches all Pods. The mode is "default", "tuned" or "unstructured".
func runCache(mode string) {
	ctx := context.Background()
	options := cache.Options{}
	if mode == "tuned" {
		options.DefaultTransform = cache.TransformStripManagedFields()
	}
	pods, err := cache.New(config(), options)
	must(err)

	var pod client.Object = &corev1.Pod{}
	var list client.ObjectList = &corev1.PodList{}
	if mode == "unstructured" {
		pod, list = &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
		pod.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		list.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	} else {
		must(pods.IndexField(ctx, pod, "app", func(o client.Object) []string { return []string{o.GetLabels()["app"]} }))
		must(pods.IndexField(ctx, pod, "owner", func(o client.Object) []string {
			return []string{string(metav1.GetControllerOfNoCopy(o).UID)}
		}))
	}
	informer, err := pods.GetInformer(ctx, pod)
	must(err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, current any) {
		if current.(client.Object).GetAnnotations()["last"] == os.Getenv("MARK") {
			say("updated", fields{})
		}
	}})
	must(err)
	go func() { must(pods.Start(ctx)) }()
	pods.WaitForCacheSync(ctx)
	say("synced", fields{})

	awaitCommand()
	must(pods.List(ctx, list, client.UnsafeDisableDeepCopy))
	sum := 0
	must(meta.EachListItem(list, func(item runtime.Object) error {
		value, err := strconv.Atoi(item.(client.Object).GetAnnotations()["value"])
		sum += value
		return err
	}))
	say("result", fields{"count": meta.LenList(list), "sum": sum})
	awaitCommand()
}
