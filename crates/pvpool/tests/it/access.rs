//! A hand-over rewrites a volume's access modes, and must not allow more writers by that.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use windlass_conditions::STALLED;
use windlass_testkit::storage_class::IMMEDIATE;

use crate::{
    lab::{Lab, checkout, message, pool, volume_of, with},
    planners::{Kind, mid_hand_over, parse, spare},
};

const RWO: &str = "ReadWriteOnce";
const ROX: &str = "ReadOnlyMany";
const RWX: &str = "ReadWriteMany";
const RWOP: &str = "ReadWriteOncePod";

#[test]
fn a_spare_suits_only_modes_that_allow_no_more_writers() {
    let wanted: [&[&str]; 5] = [&[ROX], &[RWOP], &[RWO], &[RWO, ROX], &[RWX]];
    let provisioned: [&[&str]; 5] = wanted;
    for (rank, provisioned) in provisioned.into_iter().enumerate() {
        let suits = wanted.map(|wanted| {
            let (mut state, mut spare) = (mid_hand_over(), spare(0, Kind::Available));
            state.checkout = parse(with(json!(*state.checkout), "spec.accessModes", wanted));
            let volume = json!(spare.volume.as_deref());
            spare.volume = Some(parse(with(volume, "spec.accessModes", provisioned)));
            state.can_use(&spare)
        });
        // The list runs from the fewest writers to the most.
        assert_eq!(
            suits,
            [0, 1, 2, 3, 4].map(|other| other <= rank),
            "{provisioned:?}"
        );
    }
}

#[tokio::test]
async fn a_wider_checkout_is_invalid_until_the_pool_provisions_for_it() -> Result<()> {
    let lab = Lab::new().await;
    let narrow = lab.fill(&pool(1, IMMEDIATE)).await?.remove(0);
    lab.put(&with(checkout("c"), "spec.accessModes", [RWX]))
        .await?;
    let invalid = lab.checkout_says("c", "Invalid").await?;
    assert!(
        message(invalid.conditions(), STALLED).contains("ReadWriteMany would allow more writers")
    );

    lab.put(&with(
        pool(1, IMMEDIATE),
        "spec.template.spec.accessModes",
        [RWX],
    ))
    .await?;
    assert_ne!(lab.acquired("c").await?.name_any(), volume_of(&narrow));
    Ok(())
}
