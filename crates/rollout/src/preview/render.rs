//! A preview as text.

use std::{collections::BTreeSet, fmt};

use super::waves::{NodePreview, Preview};
use crate::text::listing;

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{note}\n"))?;
        for wave in &self.waves {
            let is_reached = self.stops_at_wave.is_none_or(|last| wave.number <= last);
            writeln!(
                f,
                "Wave {}{}",
                wave.number,
                if is_reached { "" } else { " (not reached)" }
            )?;
            wave.nodes.iter().try_for_each(|node| write_node(f, node))?;
            for (what, names) in [
                ("Services", &wave.services_at_risk),
                ("Hosts", &wave.hosts_at_risk),
            ] {
                if !names.is_empty() {
                    writeln!(f, "  {what} at risk: {}", names.join(", "))?;
                }
            }
            writeln!(f)?;
        }
        let nodes = || self.waves.iter().flat_map(|wave| &wave.nodes);
        let outages: BTreeSet<_> = nodes()
            .flat_map(|node| &node.outages)
            .map(|one| &one.pod)
            .collect();
        let jobs: BTreeSet<_> = nodes()
            .flat_map(|node| &node.lost_jobs)
            .map(|one| &one.pod)
            .collect();
        for (what, pods) in [("cause an outage", outages), ("fail a Job", jobs)] {
            if !pods.is_empty() {
                writeln!(f, "Evicting these pods would {what}: {}.", listing(pods))?;
            }
        }
        let blocked = self
            .waves
            .iter()
            .flat_map(|wave| &wave.nodes)
            .filter(|node| node.is_blocked());
        let blocked = listing(blocked.map(|node| &node.name));
        match self.stops_at_wave {
            Some(wave) => writeln!(
                f,
                "The rollout would stop in wave {wave}. Blocked nodes: {blocked}."
            ),
            None if self.would_block => writeln!(
                f,
                "The rollout would end as Failed. Blocked nodes: {blocked}."
            ),
            None => writeln!(f, "Nothing would block the rollout."),
        }
    }
}

fn write_node(f: &mut fmt::Formatter<'_>, node: &NodePreview) -> fmt::Result {
    writeln!(f, "  {} (priority {})", node.name, node.priority)?;
    if let Some(cause) = &node.held_back {
        writeln!(f, "    BLOCKED  {cause}")?;
    }
    for eviction in &node.evicted {
        let verb = if eviction.surge { "surge" } else { "evict" };
        write!(f, "    {verb}    {}", eviction.pod)?;
        eviction
            .to
            .iter()
            .try_for_each(|to| write!(f, " -> {to}"))?;
        eviction
            .note
            .iter()
            .try_for_each(|note| write!(f, " ({note})"))?;
        writeln!(f)?;
    }
    for (verb, remarks) in [
        ("ignore ", &node.ignored),
        ("data   ", &node.lost_data),
        ("OUTAGE ", &node.outages),
        ("JOB    ", &node.lost_jobs),
        ("BLOCKED", &node.blockers),
    ] {
        remarks
            .iter()
            .try_for_each(|remark| writeln!(f, "    {verb}  {} ({})", remark.pod, remark.reason))?;
    }
    Ok(())
}
