use k8s_openapi::api::core::v1::PodTemplate;
use kube::api::PostParams;
use serde_json::json;
use windlass_cluster::Quantity;

use crate::objects::parse;

#[tokio::test]
async fn the_api_server_accepts_the_same_spellings_and_means_the_same_by_them() {
    let namespace = super::cluster().await.namespace("quantities").await;
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    for number in [
        "",
        ".",
        "+",
        "0",
        "1",
        "+1.",
        ".5",
        "01.250",
        "0.0000000001",
        "3.14159265358979",
        "1.1.",
        "1 ",
    ] {
        for suffix in [
            "", "n", "u", "m", "k", "K", "M", "G", "P", "E", "Ki", "ki", "Gi", "Ei", "i", "e3",
            "E+2", "e-12", "e", "e1.5", "B",
        ] {
            let text = format!("{number}{suffix}");
            // Unlike a resource request, this field isn't rounded to thousandths.
            let template: PodTemplate =
                parse(json!({"metadata": {"name": "probe"}, "template": {"spec": {
                    "containers": [{"name": "app", "image": "app"}],
                    "volumes": [{"name": "tmp", "emptyDir": {"sizeLimit": text}}],
                }}}));
            let theirs = match namespace.api().create(&dry_run, &template).await {
                Ok(stored) => {
                    json!(stored)["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]
                        .as_str()
                        .map(|canonical| canonical.parse::<Quantity>().unwrap())
                }
                Err(kube::Error::Api(status)) if status.code == 400 => None,
                Err(error) => panic!("{text:?}: {error}"),
            };
            // Without a digit the server accepts some suffixes and not others, and all mean zero.
            if theirs.is_some() || number.contains(|c: char| c.is_ascii_digit()) {
                assert_eq!(text.parse().ok(), theirs, "{text:?}");
            }
        }
    }
}
