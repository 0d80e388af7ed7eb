// The benchmark's controller-runtime peers. bench/contender.ts describes the line protocol.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"strconv"
	"sync"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

type fields map[string]any

var (
	output   sync.Mutex
	commands = bufio.NewScanner(os.Stdin)
)

func say(event string, message fields) {
	output.Lock()
	defer output.Unlock()
	message["event"] = event
	must(json.NewEncoder(os.Stdout).Encode(message))
}

func awaitCommand() {
	if !commands.Scan() {
		os.Exit(0)
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func number(variable string) int {
	value, err := strconv.Atoi(os.Getenv(variable))
	must(err)
	return value
}

// progress returns a function that says "converged" when each of COUNT keys has been passed once.
func progress() func(key string) {
	var lock sync.Mutex
	done, count := map[string]bool{}, number("COUNT")
	return func(key string) {
		lock.Lock()
		defer lock.Unlock()
		if !done[key] {
			done[key] = true
			if len(done) == count {
				say("converged", fields{})
			}
		}
	}
}

// newManager is tuned as controller-runtime's documentation advises: it keeps no managedFields.
func newManager() ctrl.Manager {
	options := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	if namespace := os.Getenv("NAMESPACE"); namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics: server.Options{BindAddress: "0"},
		Cache:   options,
	})
	must(err)
	return manager
}

func run(manager ctrl.Manager) {
	go func() { must(manager.Start(context.Background())) }()
	say("ready", fields{})
	awaitCommand()
}

func main() {
	ctrl.SetLogger(logr.Discard())
	map[string]func(){
		"pods":     runPods,
		"lister":   runLister,
		"monitor":  runMonitor,
		"operator": runOperator,
		"events":   runEvents,
		"mutator":  runMutator,
		"clusters": runClusters,
	}[os.Args[1]]()
}
