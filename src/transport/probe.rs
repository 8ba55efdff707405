//! The probe: a request that is about no build or pipeline, sent to learn whether the provider is up or what time it
//! has.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::attempt::{Purpose, Read};
use super::breaker::Admission;
use super::client::Shared;
use super::{Claim, Class, Error, Request, Transport};

impl Transport {
    /// Sets the address of the probe. It must be a cheap read that no one build or pipeline can make fail, such as a
    /// list that is always empty. Any answer but a 5xx is a sign of life. Without it, the base address is asked.
    pub fn probing_at(self, path: &[&str], query: &str) -> Result<Self, Error> {
        let mut url = self.url(path)?;
        url.set_query(Some(query));
        self.0.probe.get_or_init(|| url);
        Ok(self)
    }

    /// Returns once the breaker lets a request through, after probing the provider if that is due.
    pub(super) async fn pass_breaker(&self, claim: &Claim) -> Result<(), Error> {
        let Shared { breaker, probing, .. } = &*self.0;
        let mut turn = None;
        loop {
            let admission = breaker.lock().admit(Instant::now());
            match admission {
                Admission::Send => return Ok(()),
                Admission::Refuse(_) => return Err(self.circuit_open()),
                Admission::ProbeFirst if turn.is_some() => self.probe(claim).await?,
                // Nobody waits for another's probe of a provider that is known to be down.
                Admission::ProbeFirst if breaker.lock().is_open() => {
                    turn = Some(probing.try_lock().map_err(|_| self.circuit_open())?);
                }
                Admission::ProbeFirst => turn = Some(probing.lock().await),
            }
        }
    }

    /// Fails while the circuit is open. For a request that holds a permit, and so cannot wait for a probe.
    pub(super) fn ensure_closed(&self) -> Result<(), Error> {
        let is_open = self.0.breaker.lock().is_open();
        if is_open { Err(self.circuit_open()) } else { Ok(()) }
    }

    /// If the last reply disagreed with the clock, asks again until it is known which was right.
    pub(super) async fn settle_clock(&self, claim: &Claim) {
        if !self.0.clock.lock().should_ask(Instant::now()) {
            return;
        }
        // A jump of the clock is believed only once its dates are seen to advance, which takes a second.
        for pause in [Duration::ZERO, Duration::from_secs(1)] {
            sleep(pause).await;
            if self.probe(claim).await.is_err() || !self.0.clock.lock().is_disputed() {
                return;
            }
        }
    }

    /// Sends one probe, of which the breaker, the clock and the budget take note. Fails only if none could be sent.
    async fn probe(&self, claim: &Claim) -> Result<(), Error> {
        let Shared { base, budget, probe, settings, .. } = &*self.0;
        let request = Request::get("probe", probe.get().unwrap_or(base).clone());
        let permit = budget.acquire(Claim::new(Class::Track, claim.tenant())).await;
        let token = self.token(settings.timeout, Purpose::Probe).await?;
        drop(Box::pin(self.attempt(&request, &token, permit, Read::Whole, Purpose::Probe)).await);
        Ok(())
    }

    fn circuit_open(&self) -> Error {
        let breaker = self.0.breaker.lock();
        let wait =
            if let Admission::Refuse(wait) = breaker.admit(Instant::now()) { wait } else { Duration::from_secs(1) };
        Error::CircuitOpen { wait, cause: breaker.cause().into() }
    }
}
