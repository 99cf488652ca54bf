//! Waiting for a condition of a status.

use std::{fmt::Debug, marker::PhantomData};

use kube::{Api, Resource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use windlass_conditions::{Checker, Condition, READY, get};

use crate::{Error, Result, wait_for, wait_for_list};

/// A condition of shape `C` that an object should come to have, about its present generation.
///
/// The object that has it must also keep the [rules of conditions](Checker).
#[derive(Debug)]
#[must_use]
pub struct Expect<'a, C> {
    type_: &'a str,
    reason: &'a str,
    text: &'a str,
    may_serve_while_stalled: bool,
    shape: PhantomData<fn() -> C>,
}

impl<'a, C: Condition + DeserializeOwned> Expect<'a, C> {
    /// The condition of that type, with that reason.
    pub fn new(type_: &'a str, reason: &'a str) -> Self {
        Self {
            type_,
            reason,
            text: "",
            may_serve_while_stalled: false,
            shape: PhantomData,
        }
    }

    /// `Ready`, with that reason and any status.
    pub fn ready(reason: &'a str) -> Self {
        Self::new(READY, reason)
    }

    /// Its message must contain this too.
    pub fn containing(self, text: &'a str) -> Self {
        Self { text, ..self }
    }

    /// Allows the object to be both `Ready` and `Stalled`.
    pub fn may_serve_while_stalled(self) -> Self {
        Self {
            may_serve_while_stalled: true,
            ..self
        }
    }

    /// Waits until the object of that name has the condition, and returns it.
    ///
    /// # Errors
    ///
    /// After 60 s, or if its conditions break a rule.
    pub async fn of<K>(self, api: &Api<K>, name: &str) -> Result<K>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        self.checked(wait_for(api, name, |object| self.holds(object)).await?)
    }

    /// Like [`of`](Self::of), for the first object that `is_wanted` accepts.
    ///
    /// # Errors
    ///
    /// After 60 s, or if its conditions break a rule.
    pub async fn of_any<K>(self, api: &Api<K>, is_wanted: impl Fn(&K) -> bool) -> Result<K>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        let fits = |object: &K| is_wanted(object) && self.holds(object);
        let mut all = wait_for_list(api, |all| all.iter().any(fits)).await?;
        all.retain(fits);
        self.checked(all.remove(0))
    }

    fn conditions(object: &impl Serialize) -> Vec<C> {
        serde_json::from_value(json!(object)["status"]["conditions"].take()).unwrap_or_default()
    }

    fn holds(&self, object: &(impl Resource + Serialize)) -> bool {
        get(&Self::conditions(object), self.type_)
            .map(C::fields)
            .is_some_and(|found| {
                found.reason == self.reason
                    && found.observed_generation == object.meta().generation
                    && found.message.contains(self.text)
            })
    }

    fn checked<K: Resource + Serialize>(&self, object: K) -> Result<K> {
        let json = json!(object);
        let mut checker = Checker::new(
            object.meta().generation,
            json["status"]["observedGeneration"].as_i64(),
        );
        if self.may_serve_while_stalled {
            checker = checker.may_serve_while_stalled();
        }
        match &checker.check(&Self::conditions(&object))[..] {
            [] => Ok(object),
            violations => Err(Error::Invalid(format!(
                "{violations:?} in {}",
                json["status"]
            ))),
        }
    }
}
