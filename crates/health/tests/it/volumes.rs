use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use serde_json::json;
use windlass_health::allocation::AllocVolumes;

use crate::parse;

#[test]
fn stubs_follow_claims_to_csi_volumes() {
    let pod: Pod = parse(json!({
        "metadata": {"name": "db", "namespace": "shop"},
        "spec": {
            "containers": [{
                "name": "app",
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                "volumeDevices": [{"name": "scratch", "devicePath": "/dev/xvda"}],
            }],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
                {"name": "scratch", "ephemeral": {}},
                {"name": "shared", "persistentVolumeClaim": {"claimName": "nfs"}},
                {"name": "tmp", "emptyDir": {}},
            ],
        },
    }));
    assert_eq!(
        AllocVolumes::claim_names(&pod).collect::<Vec<_>>(),
        ["data", "db-scratch", "nfs"]
    );

    let claims = [("shop", "data", "a"), ("shop", "db-scratch", "b"), ("shop", "nfs", "c"), ("other", "data", "b")].map(
        |(namespace, name, volume)| -> PersistentVolumeClaim {
            parse(json!({"metadata": {"namespace": namespace, "name": name}, "spec": {"volumeName": volume}}))
        },
    );
    let volumes: Vec<PersistentVolume> = parse(json!([
        {"metadata": {"name": "a"}, "spec": {"csi": {"driver": "disk", "volumeHandle": "vol-a"}}},
        {"metadata": {"name": "b"}, "spec": {"csi": {"driver": "local", "volumeHandle": "vol-b"}}},
        {"metadata": {"name": "c"}, "spec": {"nfs": {}}},
    ]));
    let node = parse(json!({"spec": {"drivers": [{"name": "disk", "nodeID": "i-1"}]}}));
    let found = AllocVolumes::of(&pod, &claims, &volumes).with_node_ids(&node);

    let expected = json!({"csiVolumes": {
        "data": {
            "volumeId": "a", "volumeExternalId": "vol-a", "pluginId": "disk", "externalNodeId": "i-1",
            "mountInfo": {"path": "/data", "isDevice": false},
        },
        "scratch": {
            "volumeId": "b", "volumeExternalId": "vol-b", "pluginId": "local",
            "mountInfo": {"path": "/dev/xvda", "isDevice": true},
        },
    }});
    assert_eq!(json!(found), expected);
    assert_eq!(parse::<AllocVolumes>(expected), found);

    let attachment =
        parse(json!({"spec": {"nodeName": "n1", "source": {"persistentVolumeName": "a"}}}));
    assert!(found.csi_volumes["data"].is_held_by(&attachment, "n1"));
    assert!(!found.csi_volumes["data"].is_held_by(&attachment, "n2"));
    assert!(!found.csi_volumes["scratch"].is_held_by(&attachment, "n1"));
}
