package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
)

var eventsWritten atomic.Int64

// counting counts the Events that the server has stored, which the recorder does not tell.
type counting struct{ http.RoundTripper }

func (c counting) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusCreated {
		eventsWritten.Add(1)
	}
	return response, err
}

func runEvents() {
	count := int64(number("COUNT"))
	config := ctrl.GetConfigOrDie()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next} })
	clients := kubernetes.NewForConfigOrDie(config)
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: clients.EventsV1()})
	must(broadcaster.StartRecordingToSinkWithContext(context.Background()))
	recorder := broadcaster.NewRecorder(scheme.Scheme, "bench")
	say("ready", fields{})

	awaitCommand()
	awaitWritten := func(target int64) {
		for eventsWritten.Load() < target {
			time.Sleep(50 * time.Millisecond)
		}
	}
	for i := range count {
		// The recorder drops what does not fit its queue of 1,000, and cannot be flushed.
		awaitWritten(i - 500)
		name := fmt.Sprintf("pod-%d", i)
		pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: os.Getenv("NAMESPACE"), Name: name, UID: types.UID(name)}
		recorder.Eventf(pod, nil, corev1.EventTypeNormal, "Checked", "Checked", "Checked %s", name)
	}
	awaitWritten(count)
	say("done", fields{})
	awaitCommand()
}
