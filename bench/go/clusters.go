package main

import (
	"context"
	"os"
	"sync"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type clusterKey struct {
	cluster string
	key     client.ObjectKey
}

// runClusters has one controller over a cluster.Cluster for each Secret. It neither probes them nor follows the Secrets.
func runClusters() {
	manager := newManager()
	finish := progress()
	var clients sync.Map
	var lock sync.Mutex
	seen := map[string]map[string]bool{}

	work := func(ctx context.Context, request clusterKey) (reconcile.Result, error) {
		stored, _ := clients.Load(request.cluster)
		var configMap core.ConfigMap
		for _, object := range []client.Object{&configMap, &core.Secret{}, &core.ServiceAccount{}} {
			if err := stored.(client.Client).Get(ctx, request.key, object); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
		}
		finish(request.cluster + " " + request.key.Name)
		if change, ok := configMap.Data["change"]; ok {
			lock.Lock()
			defer lock.Unlock()
			if seen[change] == nil {
				seen[change] = map[string]bool{}
			}
			seen[change][request.cluster] = true
			if len(seen[change]) == number("CLUSTERS") {
				say("updated", fields{})
			}
		}
		return reconcile.Result{}, nil
	}
	runner, err := controller.NewTyped("bench", manager, controller.TypedOptions[clusterKey]{
		Reconciler:              reconcile.TypedFunc[clusterKey](work),
		MaxConcurrentReconciles: 8,
	})
	must(err)

	var secrets core.SecretList
	must(manager.GetAPIReader().List(context.Background(), &secrets, client.InNamespace(os.Getenv("NAMESPACE"))))
	for _, secret := range secrets.Items {
		go engage(manager, secret, func(member cluster.Cluster) {
			clients.Store(secret.Name, member.GetClient())
			keys := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object *core.ConfigMap) []clusterKey {
				return []clusterKey{{secret.Name, client.ObjectKeyFromObject(object)}}
			})
			must(runner.Watch(source.TypedKind(member.GetCache(), &core.ConfigMap{}, keys)))
		})
	}
	run(manager)
}

// engage calls back when the cluster's three caches have synced, which those of a dead one never do.
func engage(manager ctrl.Manager, secret core.Secret, onSynced func(cluster.Cluster)) {
	ctx := context.Background()
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
	must(err)
	config.QPS = manager.GetConfig().QPS
	member, err := cluster.New(config, func(options *cluster.Options) {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	})
	must(err)
	for _, object := range []client.Object{&core.ConfigMap{}, &core.Secret{}, &core.ServiceAccount{}} {
		if _, err := member.GetCache().GetInformer(ctx, object); err != nil {
			return
		}
	}
	go func() { must(member.Start(ctx)) }()
	member.GetCache().WaitForCacheSync(ctx)
	onSynced(member)
}
