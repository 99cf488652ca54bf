//! A hand-over rewrites a volume's access modes, and must not allow more writers by that.

use serde_json::json;
use windlass_pvpool::CheckoutAction;

use crate::{
    lab::with,
    planners::{Kind, assert_invalid, mid_hand_over, now, parse, spare, the_pool},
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

#[test]
fn a_wider_checkout_is_invalid_until_the_pool_provisions_for_it() {
    let spare_with = |mode: &str| {
        let mut spare = spare(0, Kind::Available);
        let volume = json!(spare.volume.as_deref());
        spare.volume = Some(parse(with(volume, "spec.accessModes", [mode])));
        Some(spare)
    };
    let mut state = mid_hand_over();
    state.checkout = parse(with(json!(*state.checkout), "spec.accessModes", [RWX]));
    (state.claim, state.spare) = (None, spare_with(RWO));
    let plan = state.plan(now());
    assert_invalid(&plan, "ReadWriteMany would allow more writers");

    let wide = with(json!(*the_pool(1)), "spec.template.spec.accessModes", [RWX]);
    state.pool = Some(parse(wide));
    assert_eq!(
        state.plan(now()).action(),
        None,
        "the old spare is too narrow"
    );
    state.spare = spare_with(RWX);
    let plan = state.plan(now());
    assert!(matches!(
        plan.action(),
        Some(CheckoutAction::CreateClaim(_))
    ));
}
