//! Plays a rollout through on a copy of the ledger.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{Node, Pod},
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_api::navarchos::{
    CapacityCheck, NodeName, NodeRolloutSpec, Procedure, ReplacementSpec, SelectedNode,
};
use windlass_cluster::{Drain, Fate, ObjectKey, Placement, Simulation, Verdict};
use windlass_health::{
    meta::{controller, controller_of_kind, is_terminating},
    node::{self, is_cordoned},
    pod::{self, has_finished, node_name},
};
use windlass_runtime::time;

use super::{
    error::Error,
    foresight::{Departure, Foresight},
    jobs,
    remarks::{eviction, finishing, lost_data, remark},
    snapshot::Snapshot,
    waves::{Eviction, NodePreview, Preview, Remark, Wave},
};
use crate::{
    direct,
    drain::{self, Treatment, Wait, budget, workload::WorkloadId},
    hold::Hold,
    objects::{borrowed, restarts_always},
    order::{Busy, Candidate, Rules, opening_load},
    selection::{drain_options, ledger_drain, pod_selectors, select},
    window::Gate,
};

type Fates<'a> = BTreeMap<&'a ObjectKey, &'a Fate>;

struct Play<'a> {
    snapshot: &'a Snapshot,
    procedure: &'a Procedure,
    options: drain::Options,
    /// A direct drain has no rule for the control plane, and doesn't wait for a pod that only its own node can take.
    is_direct: bool,
    nodes: BTreeMap<String, &'a Node>,
    now: Timestamp,
    budgets: Vec<&'a PodDisruptionBudget>,
    simulation: Simulation,
    /// The ready pods that were evicted and have no successor, each with its budget.
    down: BTreeMap<ObjectKey, ObjectKey>,
    /// How many of each Job's pods were evicted.
    job_evictions: BTreeMap<ObjectKey, i32>,
}

impl Snapshot {
    /// Plays the whole rollout through, as if it were the only one. No I/O.
    ///
    /// # Errors
    /// If the rollout would stall before its first node.
    pub fn preview(&self, spec: &NodeRolloutSpec, now: Timestamp) -> Result<Preview, Error> {
        self.play(spec, None, now)
    }

    /// The same for a [`direct`](crate::direct) drain of these nodes, in this order.
    ///
    /// # Errors
    /// If one of them doesn't exist.
    pub fn preview_drain(
        &self,
        nodes: &[String],
        options: &direct::Options,
        now: Timestamp,
    ) -> Result<Preview, Error> {
        let ranked = nodes.iter().rev().zip(0..).map(|(name, priority)| {
            let rank = ReplacementSpec::builder().priority(priority).build();
            NodeName::builder().name(name).replacement(rank).build()
        });
        let spec = NodeRolloutSpec::builder()
            .node_names(ranked.collect::<Vec<_>>())
            .procedure(
                Procedure::builder()
                    .recovery(options.recovery.clone())
                    .build(),
            );
        let mut preview = self.play(&spec.build(), Some(&options.drain), now)?;
        for node in preview.waves.iter_mut().flat_map(|wave| &mut wave.nodes) {
            node.priority = 0;
        }
        Ok(preview)
    }

    /// With `direct`, it is a drain with those options that runs without the operator.
    fn play(
        &self,
        spec: &NodeRolloutSpec,
        direct: Option<&drain::Options>,
        now: Timestamp,
    ) -> Result<Preview, Error> {
        let procedure = &spec.procedure;
        pod_selectors(&procedure.drain).map_err(|field| {
            Error::InvalidSpec(format!("spec.drain.{field} is empty or malformed"))
        })?;
        let mut preview = Preview {
            notes: notes(procedure, now)?,
            ..Preview::default()
        };
        let mut queue = select(spec, &borrowed(&self.around.nodes))?;
        let limit = procedure.max_unavailable.of(queue.len());
        let mut play = Play {
            snapshot: self,
            procedure,
            options: direct.map_or_else(|| drain_options(&procedure.drain), Clone::clone),
            is_direct: direct.is_some(),
            nodes: (self.around.nodes.iter())
                .map(|node| (node.name_any(), &**node))
                .collect(),
            now,
            budgets: borrowed(&self.around.budgets),
            simulation: self.ledger.simulate(),
            down: BTreeMap::new(),
            job_evictions: BTreeMap::new(),
        };

        let mut failed = 0;
        while !queue.is_empty() {
            let number = preview.waves.len() + 1;
            let (nodes, hold) = play.take_wave(&mut queue, limit, number > 1);
            play.simulation.avoid(queue.iter().map(|node| &node.name));
            let lacks_room = matches!(hold, Some(Hold::NoRoom(_)));
            let mut wave = Wave {
                number,
                ..play.run(&nodes, lacks_room, failed < spec.max_failed as usize)
            };
            if let Some(first) = wave.nodes.first_mut() {
                first.held_back = hold
                    .as_ref()
                    .filter(|_| !lacks_room)
                    .map(|hold| hold.summary().message);
            }
            failed += wave.nodes.iter().filter(|node| node.is_blocked()).count();
            preview.would_block = failed > 0;
            preview.would_disrupt |= wave.disrupts();
            // A node that can't start never fails, so `maxFailed` doesn't get past it.
            if hold.is_some() || failed > spec.max_failed as usize {
                preview.stops_at_wave.get_or_insert(number);
            }
            preview.waves.push(wave);
        }
        Ok(preview)
    }
}

fn notes(procedure: &Procedure, now: Timestamp) -> Result<Vec<String>, Error> {
    let gate = procedure
        .window
        .as_ref()
        .map(|window| Gate::of(window, now))
        .transpose();
    let window = gate.map_err(|error| Error::InvalidSpec(error.to_string()))?.map(|gate| match gate {
        Gate::OpenUntil(at) => format!("The window is open until {at}. Nodes that haven't started by then wait for the next."),
        Gate::ClosedUntil(at) => format!("The window is closed: no node starts before {at}."),
    });
    let paused = procedure
        .paused
        .then(|| "The rollout is paused: no node starts until spec.paused is unset.".into());
    let gate = (procedure.before_drain.as_ref())
        .map(|_| "A beforeDrain Job decides on each node. This shows them all going ahead.".into());
    Ok(paused.into_iter().chain(window).chain(gate).collect())
}

impl<'a> Play<'a> {
    /// Takes the nodes that the scheduler would start next. If there are none, it takes the first in
    /// line, and says why that one waits.
    fn take_wave(
        &self,
        queue: &mut Vec<SelectedNode>,
        limit: usize,
        has_begun: bool,
    ) -> (Vec<SelectedNode>, Option<Hold>) {
        let mut rules = Rules::new(self.nodes.values().copied().filter(|_| !self.is_direct));
        let top_priority = queue.iter().map(|node| node.priority).max();
        rules.add(limit, top_priority, self.procedure.topology_key.as_deref());
        let candidates = queue.iter().map(|selected| {
            let node = Some(self.nodes[&selected.name]);
            (
                Candidate {
                    selected,
                    node,
                    limit,
                    load: opening_load(self.procedure, has_begun, || {
                        self.simulation.ledger().movable_pods_on(&selected.name)
                    }),
                },
                selected,
            )
        });
        let mut wave = Vec::new();
        let waiting = rules.admit(candidates.collect(), Busy::new(), |&next| {
            self.check_room(&wave, next)?;
            wave.push(next.clone());
            Ok(())
        });
        let stuck = waiting.into_iter().next().filter(|_| wave.is_empty());
        let hold = stuck.map(|(first, hold)| {
            wave.push(first.clone());
            hold
        });
        queue.retain(|node| !wave.contains(node));
        (wave, hold)
    }

    fn check_room(&self, wave: &[SelectedNode], next: &SelectedNode) -> Result<(), Hold> {
        if self.procedure.capacity_check == CapacityCheck::Enforce
            && let Ok(plan) = self
                .simulation
                .ledger()
                .plan_drain(&self.drain_of(wave.iter().chain([next])))
            && matches!(plan.verdict, Verdict::NoFit { .. })
        {
            return Err(Hold::NoRoom(plan.verdict));
        }
        Ok(())
    }

    fn drain_of<'n>(&self, nodes: impl Iterator<Item = &'n SelectedNode> + Clone) -> Drain {
        let pods: Vec<_> = nodes
            .clone()
            .flat_map(|node| self.running_on(&node.name))
            .collect();
        ledger_drain(nodes.map(|node| &node.name), &pods, &self.options, self.now)
    }

    fn running_on(&self, node: &str) -> Vec<&'a Pod> {
        self.simulation
            .ledger()
            .pods_on(node)
            .filter_map(|key| self.snapshot.pods.get(key).map(AsRef::as_ref))
            .collect()
    }

    /// Finished pods hold no room, so the ledger doesn't know them.
    fn all_on(&self, node: &str) -> Vec<&'a Pod> {
        let finished = self
            .snapshot
            .pods
            .values()
            .map(AsRef::as_ref)
            .filter(|pod| has_finished(pod) && node_name(pod) == Some(node));
        self.running_on(node).into_iter().chain(finished).collect()
    }

    /// With `may_fail`, the rollout goes on past a blocked node, which then stays cordoned.
    fn run(&mut self, nodes: &[SelectedNode], lacks_room: bool, may_fail: bool) -> Wave {
        let residents: Vec<_> = nodes.iter().map(|node| self.all_on(&node.name)).collect();
        let by_node: Vec<_> = (nodes.iter().zip(&residents))
            .map(|(node, pods)| (&*node.name, &**pods))
            .collect();
        let foresight = Foresight::of(
            self.snapshot,
            &self.simulation,
            &by_node,
            &self.options,
            self.now,
        );
        let drain = self
            .drain_of(nodes.iter())
            .overlapping(foresight.overlapping());
        let Ok(plan) = self.simulation.drain(&drain) else {
            // The ledger and the selection are made from the same list of nodes.
            return Wave::default();
        };
        let fates: Fates = plan
            .moves
            .iter()
            .map(|planned| (&planned.pod, &planned.fate))
            .collect();
        let fate = |pod: &Pod| fates.get(&ObjectKey::of(&pod.metadata)).copied();
        let mut previews: Vec<_> = nodes
            .iter()
            .zip(&residents)
            .map(|(node, pods)| self.evict(node, pods, &foresight, &fates))
            .collect();

        let finished = previews
            .iter()
            .filter(|node| !may_fail || node.blockers.is_empty());
        for node in
            finished.filter(|node| self.procedure.uncordon && !is_cordoned(self.nodes[&node.name]))
        {
            // It fails only for a node that doesn't exist.
            let _ = self.simulation.uncordon(&node.name);
        }
        let pending: BTreeSet<_> = self.simulation.pending().collect();
        self.down.retain(|pod, _| {
            pending.contains(pod) || controller(&*self.snapshot.pods[pod]).is_none()
        });

        for (preview, pods) in previews.iter_mut().zip(&residents) {
            for &pod in pods {
                let Some(Fate::Replaced(Placement::NoFit(refusal))) = fate(pod) else {
                    continue;
                };
                if lacks_room {
                    preview.blockers.push(remark(
                        pod,
                        &format_args!("capacityCheck Enforce waits for room: {refusal}"),
                    ));
                } else if !self.procedure.recovery.disabled
                    && pod::is_ready(pod)
                    && WorkloadId::among(pod, &self.snapshot.around).is_some()
                    && *foresight.departure(pod) != Departure::Surged
                    && !(self.is_direct && foresight.is_tied(pod))
                    && pending.contains(&ObjectKey::of(&pod.metadata))
                {
                    preview.blockers.push(remark(
                        pod,
                        &"its workload can't recover, unless a node is added in time",
                    ));
                }
            }
        }
        let hosts: BTreeSet<_> = plan
            .routes_at_risk
            .iter()
            .map(ToString::to_string)
            .collect();
        Wave {
            number: 0,
            nodes: previews,
            services_at_risk: plan
                .services_at_risk
                .iter()
                .map(ToString::to_string)
                .collect(),
            hosts_at_risk: hosts.into_iter().collect(),
        }
    }

    fn evict(
        &mut self,
        node: &SelectedNode,
        pods: &[&Pod],
        foresight: &Foresight,
        fates: &Fates,
    ) -> NodePreview {
        let mut preview = NodePreview {
            name: node.name.clone(),
            priority: node.priority,
            ..NodePreview::default()
        };
        for &pod in pods {
            let eviction = match self.options.treatment_at(pod, self.now) {
                Treatment::Ignore(why) => {
                    preview.ignored.push(remark(pod, &why));
                    continue;
                }
                Treatment::Refuse(why) => {
                    preview.blockers.push(remark(pod, &why));
                    continue;
                }
                Treatment::LetFinish => {
                    let why = self.options.reason_to_wait(pod, self.now);
                    preview.blockers.extend(
                        self.outlasts_drain(pod, &why)
                            .map(|cause| remark(pod, &cause)),
                    );
                    finishing(pod, &why)
                }
                Treatment::Evict => self.depart(pod, foresight.departure(pod), fates, &mut preview),
            };
            if !has_finished(pod) && !node::is_ready(self.nodes[&node.name]) {
                preview
                    .blockers
                    .push(remark(pod, &"its node isn't Ready, so it may never stop"));
            }
            preview.evicted.push(eviction);
        }
        preview
    }

    /// Notes what blocks the pod's eviction, or else what is lost by it.
    fn depart(
        &mut self,
        pod: &Pod,
        how: &Departure,
        fates: &Fates,
        preview: &mut NodePreview,
    ) -> Eviction {
        let mut eviction = eviction(pod, fates.get(&ObjectKey::of(&pod.metadata)).copied());
        eviction.surge = *how == Departure::Surged;
        let finds_room = |pod: &ObjectKey| matches!(fates.get(pod), Some(Fate::Replaced(placement)) if placement.node().is_some());
        let blocker = match how {
            Departure::Surged => (eviction.to.is_none())
                .then(|| "it serves until it is replaced, and no node has room for that".into()),
            Departure::After(others) => (!others.iter().any(finds_room))
                .then(|| format!("{}, and no other would become ready", Wait::LastReady(None))),
            Departure::Evicted | Departure::Outage(_) => {
                (self.charge_budget(pod, eviction.to.is_some())).map(|why| why.to_string())
            }
        };
        if let Some(why) = blocker {
            preview.blockers.push(remark(pod, &why));
        } else if !has_finished(pod) && !is_terminating(pod) {
            if let Departure::Outage(why) = how {
                preview.outages.push(remark(pod, why));
            }
            preview.lost_jobs.extend(self.charge_job(pod));
            preview.lost_data.extend(lost_data(pod));
        }
        eviction
    }

    fn charge_job(&mut self, pod: &Pod) -> Option<Remark> {
        let key = ObjectKey::new(&pod.namespace()?, &controller_of_kind::<Job>(pod)?.name);
        let job = self.snapshot.jobs.get(&key)?;
        let evictions = self.job_evictions.entry(key).or_default();
        *evictions += 1;
        jobs::failure(job, pod, *evictions - 1).map(|why| remark(pod, &why))
    }

    /// Why a pod that is left to finish would still be there at the drain's timeout.
    fn outlasts_drain(&self, pod: &Pod, why: &Wait) -> Option<String> {
        let ends_in_time = |end| time::until(end, self.now) < self.options.timeout;
        let expires = matches!(why, Wait::Marked(mark) if mark.end().is_some_and(ends_in_time));
        (restarts_always(pod) && !expires)
            .then(|| format!("{why}, but its restartPolicy is Always"))
    }

    /// What would refuse the eviction for good. A pod that has a successor only borrows from its budget.
    fn charge_budget(&mut self, pod: &Pod, has_successor: bool) -> Option<Wait> {
        let is_running = pod::phase(pod) == Some("Running");
        let budgets = budget::covering(pod, &self.budgets);
        let budget = match budgets[..] {
            _ if !is_running || is_terminating(pod) || self.options.disable_eviction => {
                return None;
            }
            [] => return None,
            [budget] => budget,
            _ => {
                return Some(Wait::SeveralBudgets(
                    budgets.iter().map(|budget| budget.name_any()).collect(),
                ));
            }
        };
        if !pod::is_ready(pod) && budget::lets_unready_go(budget) {
            return None;
        }
        let budget_key = ObjectKey::of(&budget.metadata);
        if self
            .down
            .values()
            .filter(|other| **other == budget_key)
            .count()
            >= budget::disruptions_allowed(budget)
        {
            return Some(Wait::Budget(Some(budget.name_any())));
        }
        if !has_successor {
            self.down.insert(ObjectKey::of(&pod.metadata), budget_key);
        }
        None
    }
}
