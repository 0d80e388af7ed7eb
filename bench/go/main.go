// The benchmark's controller-runtime peers. bench/contender.ts describes the line protocol.
package main

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
)

type fields map[string]any

var (
	output        sync.Mutex
	requests      atomic.Int64
	eventsWritten atomic.Int64
	commands      = bufio.NewScanner(os.Stdin)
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

type counting struct{ http.RoundTripper }

func (c counting) RoundTrip(request *http.Request) (*http.Response, error) {
	requests.Add(1)
	response, err := c.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusCreated && isEvents(request.URL.Path) {
		eventsWritten.Add(1)
	}
	return response, err
}

func config() *rest.Config {
	config := ctrl.GetConfigOrDie()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next} })
	return config
}

func main() {
	ctrl.SetLogger(logr.Discard())
	switch mode := os.Args[1]; mode {
	case "operator":
		runOperator()
	case "events":
		runEvents()
	default:
		runCache(mode)
	}
}
