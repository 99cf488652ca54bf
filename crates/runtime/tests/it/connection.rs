use std::time::Duration;

use anyhow::Result;
use k8s_openapi::{ByteString, api::authentication::v1::SelfSubjectReview};
use kube::{Api, api::PostParams};
use serde_json::{from_value, json};
use windlass_runtime::{
    AccessError, ConnectError, Connection, ErrorExt, Identity, check_access, rule,
};
use windlass_testkit::{Fault, Match};

use crate::{Bench, Widget};

#[tokio::test]
async fn only_the_ordinary_client_retries_and_the_layer_sees_each_attempt() -> Result<()> {
    let bench = Bench::new().await;
    let api = |client| Api::<Widget>::namespaced(client, bench.namespace.name());
    bench.create("w").await;
    let _busy = bench
        .faults
        .inject(Match::any().times(3), Fault::Status(429));
    assert_eq!(
        api(bench.connection.no_retry_client())
            .get("w")
            .await
            .unwrap_err()
            .code(),
        Some(429)
    );
    assert_eq!(bench.faults.requests().len(), 1);
    api(bench.connection.client()).get("w").await?;
    assert_eq!(bench.faults.requests().len(), 4);
    Ok(())
}

#[tokio::test]
async fn every_client_has_a_time_limit() -> Result<()> {
    let bench = Bench::new().await;
    let _silent = bench.faults.inject(Match::any(), Fault::Hang);
    let hasty = bench.connection.with_time_limit(Duration::from_millis(50));
    for client in [
        hasty.client(),
        hasty.no_retry_client(),
        hasty.impersonating(&Identity::user("u"))?.client(),
    ] {
        let error = client.apiserver_version().await.unwrap_err();
        assert_eq!(
            (error.describe().as_str(), error.is_ambiguous()),
            ("no answer within 50ms", true)
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_impersonating_connection_has_only_that_accounts_rights() -> Result<()> {
    let bench = Bench::new().await;
    let rules = [rule("", &["secrets", "pods/eviction"], &["get", "create"])];
    check_access(&bench.connection, &rules).await?;

    let account = Identity::service_account(bench.namespace.name(), "default");
    let limited = bench.connection.impersonating(&account)?;
    let denied = check_access(&limited, &rules).await.unwrap_err();
    assert!(matches!(denied, AccessError::Denied { .. }));
    assert!(
        denied
            .to_string()
            .ends_with("get, create on pods/eviction; get, create on secrets"),
        "{denied}"
    );
    let refused = Api::<Widget>::namespaced(limited.no_retry_client(), "default")
        .get("w")
        .await
        .unwrap_err();
    assert!(refused.is_refusal() && refused.describe().contains(&account.to_string()));

    assert!(matches!(
        bench.connection.impersonating(&Identity::user(" ")),
        Err(ConnectError::BadIdentity(_))
    ));
    let mut config = bench.cluster.config();
    config.auth_info.impersonate = Some("someone".into());
    for stacked in [limited, Connection::new(config)?] {
        assert!(matches!(
            stacked.impersonating(&account),
            Err(ConnectError::AlreadyImpersonating(_))
        ));
    }
    Ok(())
}

#[tokio::test]
async fn requests_carry_our_user_agent_unless_the_configuration_has_one() -> Result<()> {
    let bench = Bench::new().await;
    let mut named = bench.cluster.config();
    named
        .headers
        .push((http::header::USER_AGENT, "previews/2".parse()?));
    for (config, agent) in [(bench.cluster.config(), "windlass"), (named, "previews")] {
        let widgets =
            kube::Api::namespaced(Connection::new(config)?.client(), bench.namespace.name());
        let widget = crate::Widget::new(agent, crate::WidgetSpec { size: 1 });
        let created = widgets
            .create(&kube::api::PostParams::default(), &widget)
            .await?;
        // The server names a write's field manager after its User-Agent.
        let managers = created.metadata.managed_fields.unwrap();
        assert_eq!(managers[0].manager.as_deref(), Some(agent));
    }
    Ok(())
}

#[tokio::test]
async fn an_exec_plugins_certificate_is_renewed_once_it_has_expired() -> Result<()> {
    let bench = Bench::new().await;
    let file = bench.cluster.dir().join("credential.json");
    let issue = |user: &str, expiry: &str| {
        let own = json!(bench.cluster.config_for(user, &[]).auth_info);
        let pem = |key: &str| {
            anyhow::Ok(String::from_utf8(
                from_value::<ByteString>(own[key].clone())?.0,
            )?)
        };
        let status = json!({
            "clientCertificateData": pem("client-certificate-data")?,
            "clientKeyData": pem("client-key-data")?,
            "expirationTimestamp": expiry,
        });
        anyhow::Ok(std::fs::write(
            &file,
            json!({ "status": status }).to_string(),
        )?)
    };
    let mut config = bench.cluster.config();
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [file] });
    config.auth_info = from_value(json!({ "exec": exec }))?;
    issue("first", "2000-01-01T00:00:00Z")?;
    let reviews = Api::<SelfSubjectReview>::all(Connection::new(config)?.client());
    for (user, expected) in [("second", "second"), ("third", "second")] {
        issue(user, "2999-01-01T00:00:00Z")?;
        let review = reviews
            .create(&PostParams::default(), &SelfSubjectReview::default())
            .await?;
        assert_eq!(json!(review.status)["userInfo"]["username"], expected);
    }
    Ok(())
}
