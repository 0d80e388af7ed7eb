//! The benchmark's kube-rs peers. bench/contender.ts describes the line protocol.
use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(status = "WidgetStatus", schema = "disabled")]
struct WidgetSpec {
    text: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct WidgetStatus {
    text: Option<String>,
}

fn number(variable: &str) -> usize {
    std::env::var(variable).unwrap().parse().unwrap()
}

/// A cache that is filled by a streaming list and keeps no managedFields, and its changes.
fn cached<K>(api: Api<K>) -> (Store<K>, impl Stream<Item = Result<K, watcher::Error>> + Send)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let changes = watcher(api, watcher::Config::default().streaming_lists())
        .inspect_err(|error| eprintln!("{error:?}"))
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .touched_objects();
    (store, changes)
}

fn retry<K>(_: Arc<K>, _: &kube::Error, _: Arc<()>) -> Action {
    Action::requeue(Duration::from_millis(50))
}

/// Says "converged" when each of COUNT keys has been passed once.
fn progress() -> Arc<impl Fn(String)> {
    let (done, count) = (Mutex::new(HashSet::new()), number("COUNT"));
    Arc::new(move |key| {
        let mut done = done.lock().unwrap();
        if done.insert(key) && done.len() == count {
            println!("{}", json!({ "event": "converged" }));
        }
    })
}

fn value_of(pod: &Pod) -> usize {
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let value: usize = pod.annotations()["value"].parse().unwrap();
    if statuses.clone().all(|status| status.ready) { value } else { 0 }
}

async fn pods(client: Client) {
    let (store, changes) = cached(Api::<Pod>::all(client));
    let (count, target) = (number("COUNT"), number("TARGET"));
    let mut values = HashMap::new();
    let mut sum = 0;
    let reconcile = move |pod: Arc<Pod>, _| {
        let value = value_of(&pod);
        let before = values.insert(pod.uid().unwrap(), value);
        sum = sum + value - before.unwrap_or(0);
        if before.is_none() && values.len() == count {
            println!("{}", json!({ "event": "converged", "sum": sum }));
        } else if sum == target {
            println!("{}", json!({ "event": "updated" }));
        }
        async { Ok(Action::await_change()) }
    };
    Controller::for_stream(changes, store)
        .with_config(Config::default().concurrency(8))
        .run(reconcile, retry, Arc::new(()))
        .for_each(|_| async {})
        .await;
}

async fn lister(client: Client, namespace: &str) {
    let (pods, pod_changes) = cached(Api::<Pod>::namespaced(client.clone(), namespace));
    tokio::spawn(pod_changes.for_each(|_| async {}));
    pods.wait_until_ready().await.unwrap();
    let (store, changes) = cached(Api::<Widget>::namespaced(client, namespace));
    let (finish, target) = (progress(), number("TARGET"));
    let reconcile = move |widget: Arc<Widget>, _| {
        assert_eq!(pods.state().iter().filter(|pod| value_of(pod) > 0).count(), target);
        finish(widget.name_any());
        async { Ok(Action::await_change()) }
    };
    Controller::for_stream(changes, store)
        .with_config(Config::default().concurrency(50))
        .run(reconcile, retry, Arc::new(()))
        .for_each(|_| async {})
        .await;
}

async fn operator(client: Client, namespace: &str) {
    let widgets = Api::<Widget>::namespaced(client.clone(), namespace);
    let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let recorder = Recorder::new(client, "bench".into());
    let (store, changes) = cached(widgets.clone());
    let (children, child_changes) = cached(maps.clone());
    let finish = progress();
    let reconcile = move |widget: Arc<Widget>, _| {
        let (widgets, maps, recorder) = (widgets.clone(), maps.clone(), recorder.clone());
        let (children, finish) = (children.clone(), finish.clone());
        async move {
            children.wait_until_ready().await.unwrap();
            let (name, text) = (widget.name_any(), &widget.spec.text);
            let child = ConfigMap {
                metadata: ObjectMeta {
                    name: Some(name.clone()),
                    namespace: widget.namespace(),
                    owner_references: Some(vec![widget.controller_owner_ref(&()).unwrap()]),
                    ..Default::default()
                },
                data: Some([("text".into(), text.clone())].into()),
                ..Default::default()
            };
            let stored = children.get(&ObjectRef::from_obj(&child));
            if stored.is_none_or(|stored| stored.data != child.data) {
                let params = PatchParams::apply("bench").force();
                maps.patch(&name, &params, &Patch::Apply(&child)).await?;
            }
            if widget.status.as_ref().and_then(|status| status.text.as_ref()) != Some(text) {
                let status = Patch::Merge(json!({ "status": { "text": text } }));
                widgets.patch_status(&name, &PatchParams::default(), &status).await?;
                let event = Event {
                    type_: EventType::Normal,
                    reason: "Synced".into(),
                    action: "Synced".into(),
                    note: Some("The child is in place".into()),
                    secondary: None,
                };
                recorder.publish(&event, &widget.object_ref(&())).await?;
            }
            finish(name);
            Ok(Action::await_change())
        }
    };
    println!("{}", json!({ "event": "ready" }));
    Controller::for_stream(changes, store)
        .owns_stream(child_changes)
        .with_config(Config::default().concurrency(8))
        .run(reconcile, retry, Arc::new(()))
        .for_each(|_| async {})
        .await;
}

#[tokio::main]
async fn main() {
    let client = Client::try_default().await.unwrap();
    let namespace = std::env::var("NAMESPACE").unwrap_or_default();
    match std::env::args().nth(1).as_deref() {
        Some("pods") => pods(client).await,
        Some("lister") => lister(client, &namespace).await,
        _ => operator(client, &namespace).await,
    }
}
