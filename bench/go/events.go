package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
)

func isEvents(path string) bool { return strings.HasSuffix(path, "/events") }

func runEvents() {
	count, err := strconv.ParseInt(os.Getenv("COUNT"), 10, 64)
	must(err)
	clients := kubernetes.NewForConfigOrDie(config())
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
