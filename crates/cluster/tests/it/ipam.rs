use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use proptest::prelude::*;
use windlass_cluster::ipam::{
    AddressError, AddressRange,
    Family::{self, V4, V6},
    Ipam, RangeError, RecordError,
};

fn ipam(ranges: &[&str]) -> Ipam {
    Ipam::new(ranges.iter().map(|range| range.parse().unwrap())).unwrap()
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn ranges_leave_out_network_and_broadcast_addresses() {
    for (text, ends, size) in [
        ("192.0.2.0/24", "192.0.2.1-192.0.2.254", 254),
        ("192.0.2.0/31", "192.0.2.0-192.0.2.1", 2),
        ("192.0.2.7/32", "192.0.2.7-192.0.2.7", 1),
        ("192.0.2.7", "192.0.2.7-192.0.2.7", 1),
        ("192.0.2.7 - 192.0.2.9", "192.0.2.7-192.0.2.9", 3),
        ("0.0.0.0/0", "0.0.0.1-255.255.255.254", (1 << 32) - 2),
        ("2001:db8::/126", "2001:db8::1-2001:db8::3", 3),
        (
            "::/0",
            "::1-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
            u128::MAX,
        ),
    ] {
        let range: AddressRange = text.parse().unwrap();
        assert_eq!((range.to_string().as_str(), range.size()), (ends, size));
    }
}

#[test]
fn bad_ranges_are_refused() {
    let error = |text: &str| text.parse::<AddressRange>().unwrap_err();
    for text in [
        "",
        "192.0.2",
        "192.0.2.0/33",
        "192.0.2.0/",
        "010.0.0.0/8",
        "192.0.2.1-",
        "::1-::2-::3",
    ] {
        assert_eq!(error(text), RangeError::Malformed(text.into()));
    }
    assert!(matches!(error("192.0.2.7/24"), RangeError::HostBits(_)));
    assert!(matches!(error("192.0.2.9-192.0.2.7"), RangeError::Ends(..)));
    assert!(matches!(error("192.0.2.9-::1"), RangeError::Ends(..)));
    let overlapping = ["192.0.2.254", "::1", "192.0.2.0/24"].map(|range| range.parse().unwrap());
    assert!(matches!(
        Ipam::new(overlapping),
        Err(RangeError::Overlap(..))
    ));
}

#[test]
fn a_huge_range_is_computed_and_the_last_address_does_not_wrap() {
    let mut ipam = ipam(&["2001:db8::/32", "255.255.255.255"]);
    assert_eq!(ipam.lease("a", V6), Ok(ip("2001:db8::1")));
    assert_eq!(ipam.available(V6), (1 << 96) - 2);
    assert_eq!(ipam.lease("a", V4), Ok(ip("255.255.255.255")));
    assert_eq!(ipam.lease("b", V4), Err(AddressError::Exhausted(V4)));
}

#[test]
fn a_particular_address_can_be_asked_for() {
    let mut ipam = ipam(&["192.0.2.0/29"]);
    let mut ask = |owner, address| {
        ipam.lease_address(owner, ip(address))
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        (ask("a", "192.0.2.3"), ask("a", "192.0.2.3")),
        (Ok(()), Ok(()))
    );
    assert_eq!(ask("b", "192.0.2.3").unwrap_err(), "192.0.2.3 is held by a");
    assert_eq!(
        ask("b", "192.0.2.7").unwrap_err(),
        "192.0.2.7 is not a usable address of any range"
    );
    assert_eq!(
        ask("a", "192.0.2.4").unwrap_err(),
        "the owner already holds 192.0.2.3: release that first"
    );
}

/// Clusters hold records in this form. If this test fails, mend the code and not the text.
const VERSION_1: &str = r#"{"version":1,"leases":[{"address":"192.0.2.1","owner":"web"},{"address":"2001:db8::1","owner":"web"}]}"#;

#[test]
fn the_stored_record_is_pinned() {
    let empty = ipam(&["192.0.2.0/24", "2001:db8::/64"]);
    let (mut written, mut read) = (empty.clone(), empty);
    written.lease("web", V6).unwrap();
    written.lease("web", V4).unwrap();
    assert_eq!(written.to_record(), VERSION_1);
    read.restore(VERSION_1).unwrap();
    assert_eq!(read, written);
}

#[test]
fn a_lease_outlives_its_range() {
    let mut ipam = ipam(&["198.51.100.0/30"]);
    ipam.restore(VERSION_1).unwrap();
    assert_eq!(ipam.lease("web", V4), Ok(ip("192.0.2.1")));
    assert_eq!((ipam.reserved(V4), ipam.available(V4)), (1, 2));
}

#[test]
fn a_doubtful_record_changes_nothing() {
    let mut ipam = ipam(&[]);
    ipam.restore(VERSION_1).unwrap();
    let mut error = |from, to| ipam.restore(&VERSION_1.replace(from, to)).unwrap_err();
    assert!(matches!(
        error("1,\"leases", "2,\"blocks"),
        RecordError::Version(2)
    ));
    assert!(matches!(
        error("\"owner\"", "\"note\":1,\"owner\""),
        RecordError::Malformed(_)
    ));
    assert!(matches!(error("]}", ""), RecordError::Malformed(_)));
    assert!(matches!(
        error(
            "2001:db8::1\",\"owner\":\"web",
            "192.0.2.1\",\"owner\":\"db"
        ),
        RecordError::Conflict(_)
    ));
    assert!(matches!(
        error("2001:db8::1", "192.0.2.2"),
        RecordError::Conflict(_)
    ));
    assert_eq!(ipam.to_record(), VERSION_1);
}

proptest! {
    #[test]
    fn a_network_holds_exactly_its_hosts(bits: u128, v4_hosts in 2..32u32, v6_hosts in 2..128u32) {
        let network = u32::try_from(bits >> 96)? >> v4_hosts << v4_hosts;
        let range: AddressRange = format!("{}/{}", Ipv4Addr::from(network), 32 - v4_hosts).parse()?;
        prop_assert_eq!((range.first(), range.size()), (Ipv4Addr::from(network + 1).into(), (1 << v4_hosts) - 2));

        let network = bits >> v6_hosts << v6_hosts;
        let range: AddressRange = format!("{}/{}", Ipv6Addr::from(network), 128 - v6_hosts).parse()?;
        prop_assert_eq!((range.first(), range.size()), (Ipv6Addr::from(network + 1).into(), (1 << v6_hosts) - 1));
    }

    #[test]
    fn any_two_ends_parse_if_they_are_in_order(first: IpAddr, last: IpAddr) {
        let ends = format!("{first}-{last}").parse::<AddressRange>().ok().map(|range| (range.first(), range.last()));
        prop_assert_eq!(ends, (first.is_ipv4() == last.is_ipv4() && first <= last).then_some((first, last)));
    }

    #[test]
    fn whatever_parses_survives_display(text in r"(::|f::|0\.0\.0\.|255\.255\.255\.)[0-9]{0,3}([/-](::)?[0-9]{0,3})?|\PC{0,8}") {
        if let Ok(range) = text.parse::<AddressRange>() {
            prop_assert_eq!(range.to_string().parse(), Ok(range));
        }
    }

    #[test]
    fn an_address_is_never_given_twice(steps in prop::collection::vec((0..5u8, 0..12u8, 0..10u8), 0..80)) {
        let empty = ipam(&["192.0.2.8-192.0.2.9", "192.0.2.0/29", "2001:db8::/126"]);
        let mut ipam = empty.clone();
        let mut held = BTreeMap::<(String, Family), IpAddr>::new();
        for (action, owner, host) in steps {
            let owner = owner.to_string();
            let family = if action == 1 { V6 } else { V4 };
            let free = ipam.available(family);
            let wanted = IpAddr::from([192, 0, 2, host]);
            let leased = match action {
                0 => {
                    let expected: Vec<_> = [V4, V6].iter().filter_map(|f| held.remove(&(owner.clone(), *f))).collect();
                    prop_assert_eq!(ipam.release(&owner), expected);
                    None
                }
                2 => ipam.lease_address(&owner, wanted).ok().map(|()| wanted),
                _ => ipam.lease(&owner, family).inspect_err(|_| assert_eq!(free, 0)).ok(),
            };
            if let Some(address) = leased {
                prop_assert_eq!(*held.entry((owner, family)).or_insert(address), address);
                prop_assert!(!["192.0.2.0", "192.0.2.7", "2001:db8::"].map(ip).contains(&address));
            }
            prop_assert_eq!(held.values().collect::<BTreeSet<_>>().len(), held.len());
            prop_assert_eq!(ipam.reserved(V4) + ipam.reserved(V6), held.len());
            prop_assert_eq!(ipam.available(V4) + ipam.reserved(V4) as u128, 8);

            let record = ipam.to_record();
            ipam = empty.clone();
            ipam.restore(&record)?;
        }
    }
}
