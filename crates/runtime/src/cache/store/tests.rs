use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use proptest::prelude::*;

use super::*;

fn object(name: &str, uid: u64, version: u64) -> Arc<ConfigMap> {
    let metadata = ObjectMeta {
        name: Some(name.into()),
        uid: Some(uid.to_string()),
        resource_version: Some(version.to_string()),
        ..ObjectMeta::default()
    };
    Arc::new(ConfigMap {
        metadata,
        ..ConfigMap::default()
    })
}

fn shown(store: &Store<ConfigMap>, name: &str) -> Option<u64> {
    store
        .get(&Key::cluster(name))
        .and_then(|object| version(&*object))
}

#[test]
fn a_write_shows_at_once_and_an_older_event_does_not_undo_it() {
    let mut store = Store::new(&Namespaces::all());
    store.record(object("a", 1, 5));
    store.apply(0, object("a", 1, 4));
    assert_eq!(shown(&store, "a"), Some(5));
    store.apply(0, object("a", 1, 5));
    assert_eq!(
        store.take_changes().len(),
        1,
        "the watch's echo is no change"
    );
    assert!(store.ahead.is_empty());
}

#[test]
fn a_late_answer_does_not_revive_a_deleted_object() {
    let mut store = Store::new(&Namespaces::all());
    store.apply(0, object("a", 1, 5));
    store.delete(0, &*object("a", 1, 6));
    store.record(object("a", 1, 5));
    assert_eq!(shown(&store, "a"), None);
}

#[test]
fn a_late_answer_without_the_label_does_not_hide_an_object_that_has_it_again() {
    let mut store = Store::new(&Namespaces::all());
    store.apply(0, object("a", 1, 5));
    store.record_unselected(&object("a", 1, 6));
    assert_eq!(shown(&store, "a"), None);
    store.delete(0, &*object("a", 1, 6));
    store.apply(0, object("a", 1, 7));
    store.record_unselected(&object("a", 1, 6));
    assert_eq!(shown(&store, "a"), Some(7));
}

#[test]
fn a_relist_drops_what_vanished_and_keeps_what_was_written_during_it() {
    let mut store = Store::new(&Namespaces::all());
    store.apply(0, object("vanished", 1, 1));
    store.record(object("written-then-vanished", 2, 7));
    store.begin_list(0);
    store.list(0, object("listed", 3, 3));
    store.record(object("during", 4, 9));
    assert_eq!(
        shown(&store, "vanished"),
        Some(1),
        "readers see the old content until the list ends"
    );
    store.end_list(0);
    let names = ["vanished", "written-then-vanished", "listed", "during"];
    assert_eq!(
        names.map(|name| shown(&store, name)),
        [None, None, Some(3), Some(9)]
    );
}

#[test]
fn the_watch_of_one_namespace_says_nothing_about_another() {
    let mut store = Store::new(&"a,b".parse().unwrap());
    let object = |namespace: &str, version| {
        let mut object = Arc::unwrap_or_clone(object("m", version, version));
        object.metadata.namespace = Some(namespace.into());
        Arc::new(object)
    };
    let shows =
        |store: &Store<_>| ["a", "b", "c"].map(|n| store.get(&Key::namespaced(n, "m")).is_some());
    store.apply(0, object("a", 9));
    store.record(object("b", 5));
    store.record(object("c", 20));
    store.apply(0, object("a", 10));
    assert_eq!(shows(&store), [true, true, false]);
    store.begin_list(0);
    store.end_list(0);
    assert_eq!(shows(&store), [false, true, false]);
}

#[test]
fn a_packed_store_lets_go_of_the_decoded_object_and_gives_an_equal_one() {
    let (mut store, original) = (Store::new(&Namespaces::all()), object("a", 1, 5));
    store.encoder = Some(serde_json::to_string);
    store.apply(0, original.clone());
    assert_eq!(Arc::strong_count(&original), 1);
    assert_eq!(store.get(&Key::cluster("a")), Some(original));
}

#[test]
fn an_object_that_would_not_decode_again_is_kept_whole() {
    let (mut store, original) = (Store::new(&Namespaces::all()), object("a", 1, 5));
    store.encoder = Some(|_| Ok("[".into()));
    store.apply(0, original.clone());
    assert_eq!(store.get(&Key::cluster("a")), Some(original));
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Write { name: usize, ours: bool },
    Delete { name: usize, ours: bool },
    Deliver,
    Relist,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (0..3_usize, any::<bool>()).prop_map(|(name, ours)| Step::Write { name, ours }),
        2 => (0..3_usize, any::<bool>()).prop_map(|(name, ours)| Step::Delete { name, ours }),
        4 => Just(Step::Deliver),
        1 => Just(Step::Relist),
    ]
}

proptest! {
    #[test]
    fn readers_never_go_back_and_end_at_the_truth(steps in prop::collection::vec(step(), 0..60), is_packed: bool) {
        const NAMES: [&str; 3] = ["a", "b", "c"];
        let mut store = Store::new(&Namespaces::all());
        if is_packed {
            store.encoder = Some(serde_json::to_string);
        }
        let index = store.add_index(Box::new(|_| vec!["all".into()]));
        let mut server: [Option<(u64, u64)>; 3] = [None; 3];
        let mut undelivered = std::collections::VecDeque::new();
        let mut newest_shown = [0; 3];
        let drain = std::iter::repeat_n(Step::Deliver, steps.len());
        for (now, step) in (1..).zip(steps.into_iter().chain(drain)) {
            match step {
                Step::Write { name, ours } => {
                    let uid = server[name].map_or(now, |(uid, _)| uid);
                    server[name] = Some((uid, now));
                    undelivered.push_back((object(NAMES[name], uid, now), false));
                    if ours {
                        store.record(object(NAMES[name], uid, now));
                        prop_assert_eq!(shown(&store, NAMES[name]), Some(now));
                    }
                }
                Step::Delete { name, ours } => {
                    let Some((uid, _)) = server[name].take() else { continue };
                    undelivered.push_back((object(NAMES[name], uid, now), true));
                    if ours {
                        store.record_gone(&object(NAMES[name], uid, now));
                        let left = store.get(&Key::cluster(NAMES[name])).and_then(|o| o.metadata.uid.clone());
                        prop_assert_ne!(left, Some(uid.to_string()));
                    }
                }
                Step::Deliver => match undelivered.pop_front() {
                    Some((object, true)) => store.delete(0, &*object),
                    Some((object, false)) => store.apply(0, object),
                    None => {}
                },
                Step::Relist => {
                    undelivered.clear();
                    store.begin_list(0);
                    for (name, live) in NAMES.iter().zip(server) {
                        if let Some((uid, version)) = live {
                            store.list(0, object(name, uid, version));
                        }
                    }
                    store.end_list(0);
                }
            }
            for (name, newest) in NAMES.iter().zip(&mut newest_shown) {
                if let Some(version) = shown(&store, name) {
                    prop_assert!(version >= *newest);
                    *newest = version;
                }
            }
            prop_assert_eq!(store.look_up(index, "all").len(), store.all().count());
        }
        prop_assert_eq!(NAMES.map(|name| shown(&store, name)), server.map(|live| live.map(|(_, version)| version)));
        prop_assert!(store.ahead.is_empty());
    }
}
