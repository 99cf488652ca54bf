use std::fmt::Debug;

use k8s_openapi::jiff::Timestamp;

use crate::{Condition, Phase, Status, Update, get, set};

/// What a stage is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Accepts a generation of the spec.
    Accept,
    /// Does part of the work. The object has converged when all such stages are complete.
    Converge,
    /// Says whether the converged object works.
    Ready,
    /// Runs on deletion, however far the others have come.
    Teardown,
}

/// A move that [`Stage::advance`] refuses.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IllegalMove {
    /// Only [`Stage::restart`] leads back to `Pending`, or away from `Complete`.
    #[error("{stage} can't go from {from} to {to} without a restart")]
    #[non_exhaustive]
    Backwards {
        /// The stage's condition type.
        stage: &'static str,
        /// Where it is.
        from: Phase,
        /// Where it was to go.
        to: Phase,
    },
    /// An earlier stage isn't complete.
    #[error("{stage} can't start before {waits_for} is complete")]
    #[non_exhaustive]
    TooEarly {
        /// The stage's condition type.
        stage: &'static str,
        /// The earlier stage's.
        waits_for: &'static str,
    },
}

/// The stages of one kind, each tracked by a condition whose status is a [`Phase`].
///
/// Declare them with [`stages!`](crate::stages).
pub trait Stage: Copy + Debug + Eq + Send + Sync + 'static {
    /// Every stage, in the order in which they run.
    const ALL: &'static [Self];

    /// The type of the stage's condition.
    fn type_(self) -> &'static str;

    /// What the stage is for.
    fn role(self) -> Role;

    /// Makes the stage's condition, for [`set`], which allows any move.
    fn condition(self, phase: Phase, reason: impl Into<String>) -> Update {
        let reason = crate::shorten(&reason.into(), 1024).into_owned();
        Update::new(self.type_(), phase, reason)
    }

    /// The stage's phase, or `None` if it has no condition.
    fn phase<C: Condition>(self, conditions: &[C]) -> Option<Phase> {
        match crate::status_of(conditions, self.type_())? {
            Status::Stage(phase) => Some(phase),
            _ => None,
        }
    }

    /// Moves the stage to `phase`, and returns whether anything changed.
    ///
    /// A failed stage may move on, since a failure can heal.
    ///
    /// # Errors
    /// If the move is illegal. The conditions are then unchanged.
    fn advance<C: Condition>(
        self,
        conditions: &mut Vec<C>,
        phase: Phase,
        reason: &str,
        now: Timestamp,
    ) -> Result<bool, IllegalMove> {
        let (stage, from) = (
            self.type_(),
            self.phase(conditions).unwrap_or(Phase::Pending),
        );
        if from != phase && (from == Phase::Complete || phase == Phase::Pending) {
            return Err(IllegalMove::Backwards {
                stage,
                from,
                to: phase,
            });
        }
        let mut earlier = Self::ALL
            .iter()
            .take_while(|&&other| other != self)
            .filter(|&&other| in_sequence(self, other));
        if let Some(open) = earlier.find(|other| other.phase(conditions) != Some(Phase::Complete))
            && phase != Phase::Pending
        {
            return Err(IllegalMove::TooEarly {
                stage,
                waits_for: open.type_(),
            });
        }
        Ok(set(conditions, self.condition(phase, reason), now))
    }

    /// Sets this stage, and those that wait for it, back to `Pending`.
    fn restart<C: Condition>(self, conditions: &mut Vec<C>, reason: &str, now: Timestamp) {
        let from_here = Self::ALL.iter().skip_while(|&&other| other != self);
        for stage in from_here.filter(|&&other| other == self || in_sequence(self, other)) {
            set(conditions, stage.condition(Phase::Pending, reason), now);
        }
    }
}

fn in_sequence<S: Stage>(a: S, b: S) -> bool {
    a.role() != Role::Teardown && b.role() != Role::Teardown
}

/// An object whose conditions track [`Stage`]s. [`stages!`](crate::stages) implements it.
pub trait Staged {
    /// The kind's stages.
    type Stage: Stage;
    /// The shape of its conditions.
    type Condition: Condition;

    /// The conditions, which are none without a status.
    fn stage_conditions(&self) -> &[Self::Condition];

    /// Whether the stage is complete.
    fn is_complete(&self, stage: Self::Stage) -> bool {
        stage.phase(self.stage_conditions()) == Some(Phase::Complete)
    }

    /// Whether every [`Role::Converge`] stage is complete. One without a condition isn't.
    fn is_converged(&self) -> bool {
        Self::Stage::ALL
            .iter()
            .all(|&stage| stage.role() != Role::Converge || self.is_complete(stage))
    }

    /// Whether a [`Role::Converge`] stage has failed.
    fn is_converge_failed(&self) -> bool {
        self.converge_failed_reason().is_some()
    }

    /// Whether the [`Role::Ready`] stage has failed.
    fn is_ready_failed(&self) -> bool {
        self.ready_failed_reason().is_some()
    }

    /// Whether a stage of either role has failed.
    fn is_failed(&self) -> bool {
        self.failed_reason().is_some()
    }

    /// The reason of the first [`Role::Converge`] stage that has failed.
    fn converge_failed_reason(&self) -> Option<&str> {
        failure(self, Role::Converge)
    }

    /// The reason of the [`Role::Ready`] stage, if it has failed.
    fn ready_failed_reason(&self) -> Option<&str> {
        failure(self, Role::Ready)
    }

    /// The reason of the first stage of either role that has failed.
    fn failed_reason(&self) -> Option<&str> {
        self.converge_failed_reason()
            .or_else(|| self.ready_failed_reason())
    }
}

fn failure<T: Staged + ?Sized>(object: &T, role: Role) -> Option<&str> {
    let conditions = object.stage_conditions();
    let mut stages = T::Stage::ALL.iter().filter(|stage| stage.role() == role);
    let failed = stages.find(|stage| stage.phase(conditions) == Some(Phase::Failed))?;
    Some(get(conditions, failed.type_())?.fields().reason)
}

/// Declares a kind's stages, in order: the variant, its condition type, its [`Role`], and the name
/// of the method that says whether it is complete.
///
/// The kind needs a method `conditions(&self) -> &[C]`. It gets those methods and [`Staged`].
///
/// ```
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
/// use windlass_conditions::{Phase, Stage, Staged, stages};
///
/// pub struct Site(Vec<Condition>);
///
/// impl Site {
///     fn conditions(&self) -> &[Condition] {
///         &self.0
///     }
/// }
///
/// stages! {
///     /// The stages of a site.
///     pub enum SiteStage for Site, Condition {
///         Build = "SiteBuild", Converge, is_built;
///         Publish = "SitePublish", Converge, is_published;
///     }
/// }
///
/// let (mut site, now) = (Site(Vec::new()), Timestamp::UNIX_EPOCH);
/// assert!(SiteStage::Publish.advance(&mut site.0, Phase::InProgress, "Uploading", now).is_err());
/// SiteStage::Build.advance(&mut site.0, Phase::Complete, "Built", now)?;
/// assert!(site.is_built() && !site.is_converged());
/// # Ok::<(), windlass_conditions::IllegalMove>(())
/// ```
#[macro_export]
macro_rules! stages {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident for $kind:ty, $condition:ty {
            $($stage:ident = $type_:literal, $role:ident, $predicate:ident;)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility enum $name {
            $(#[doc = concat!("The condition `", $type_, "`.")] $stage,)+
        }

        impl $crate::Stage for $name {
            const ALL: &'static [Self] = &[$(Self::$stage),+];

            fn type_(self) -> &'static str {
                match self { $(Self::$stage => $type_,)+ }
            }

            fn role(self) -> $crate::Role {
                match self { $(Self::$stage => $crate::Role::$role,)+ }
            }
        }

        impl $crate::Staged for $kind {
            type Stage = $name;
            type Condition = $condition;

            fn stage_conditions(&self) -> &[$condition] {
                self.conditions()
            }
        }

        impl $kind {
            $(
                #[doc = concat!("Whether `", $type_, "` is complete.")]
                $visibility fn $predicate(&self) -> bool {
                    $crate::Staged::is_complete(self, $name::$stage)
                }
            )+
        }
    };
}
