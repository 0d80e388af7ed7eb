package main

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type injector struct{}

func (injector) Default(_ context.Context, pod *corev1.Pod) error {
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "injected", Image: "proxy:1"})
	return nil
}

// runMutator adds a container to each Pod.
func runMutator() {
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: number("PORT"), CertDir: os.Getenv("CERT_DIR")})
	server.Register("/mutate/pod", admission.WithDefaulter(scheme.Scheme, injector{}))
	manager := newManager()
	must(manager.Add(server))
	run(manager)
}
