//! Decides which text is embedded next. It has no threads and no clock.
//!
//! Queries go before documents, and within each the tenants take turns, one text at a time.
//! A tenant's document turns alternate between its single and its bulk writes.

use std::collections::{HashMap, VecDeque};

use uuid::Uuid;

use crate::embed::{EmbedError, Lane};

/// After this many queries in a row, a waiting document gets a turn.
const QUERY_STREAK: usize = 8;

/// A unit of work.
pub(super) trait Job {
    /// Whether its caller has stopped waiting.
    fn is_abandoned(&self) -> bool;
}

pub(super) struct Queue<J> {
    queries: Rotation<J>,
    documents: Rotation<J>,
    streak: usize,
}

impl<J: Job> Queue<J> {
    pub(super) fn new() -> Self {
        Self {
            queries: Rotation::new(),
            documents: Rotation::new(),
            streak: 0,
        }
    }

    /// Queues all of `jobs` or none.
    pub(super) fn push(
        &mut self,
        tenant: Uuid,
        lane: Lane,
        jobs: Vec<J>,
    ) -> Result<(), EmbedError> {
        let backlog = match lane {
            Lane::Query => &mut self.queries.backlog(tenant).singles,
            Lane::Single => &mut self.documents.backlog(tenant).singles,
            Lane::Bulk => &mut self.documents.backlog(tenant).bulk,
        };
        if lane.admit(backlog.len(), jobs.len()).is_err() {
            backlog.retain(|job| !job.is_abandoned());
            lane.admit(backlog.len(), jobs.len())?;
        }
        backlog.extend(jobs);
        Ok(())
    }

    /// The next job that someone still waits for.
    pub(super) fn pop(&mut self) -> Option<J> {
        if self.streak < QUERY_STREAK
            && let Some(query) = self.queries.pop()
        {
            self.streak += usize::from(!self.documents.turns.is_empty());
            return Some(query);
        }
        self.streak = 0;
        self.documents.pop().or_else(|| self.queries.pop())
    }
}

/// Tenants taking turns. A tenant is in `turns` exactly once while it is in `backlogs`.
struct Rotation<J> {
    turns: VecDeque<Uuid>,
    backlogs: HashMap<Uuid, Backlog<J>>,
}

impl<J: Job> Rotation<J> {
    fn new() -> Self {
        Self {
            turns: VecDeque::new(),
            backlogs: HashMap::new(),
        }
    }

    fn backlog(&mut self, tenant: Uuid) -> &mut Backlog<J> {
        self.backlogs.entry(tenant).or_insert_with(|| {
            self.turns.push_back(tenant);
            Backlog {
                singles: VecDeque::new(),
                bulk: VecDeque::new(),
                bulk_is_next: false,
            }
        })
    }

    fn pop(&mut self) -> Option<J> {
        loop {
            let tenant = self.turns.pop_front()?;
            let backlog = self.backlogs.get_mut(&tenant)?;
            let job = std::iter::from_fn(|| backlog.pop()).find(|job| !job.is_abandoned());
            if backlog.singles.is_empty() && backlog.bulk.is_empty() {
                self.backlogs.remove(&tenant);
            } else {
                self.turns.push_back(tenant);
            }
            if job.is_some() {
                return job;
            }
        }
    }
}

/// What one tenant has waiting.
struct Backlog<J> {
    singles: VecDeque<J>,
    bulk: VecDeque<J>,
    bulk_is_next: bool,
}

impl<J> Backlog<J> {
    fn pop(&mut self) -> Option<J> {
        let from_bulk = self.singles.is_empty() || (self.bulk_is_next && !self.bulk.is_empty());
        self.bulk_is_next = !from_bulk;
        if from_bulk {
            self.bulk.pop_front()
        } else {
            self.singles.pop_front()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: Uuid = Uuid::from_u128(1);
    const B: Uuid = Uuid::from_u128(2);

    /// A job is a letter; `-` is one whose caller has left.
    impl Job for char {
        fn is_abandoned(&self) -> bool {
            *self == '-'
        }
    }

    fn queue_of(calls: &[(Uuid, Lane, &str)]) -> Queue<char> {
        let mut queue = Queue::new();
        for &(tenant, lane, jobs) in calls {
            queue.push(tenant, lane, jobs.chars().collect()).unwrap();
        }
        queue
    }

    fn drain(queue: &mut Queue<char>) -> String {
        std::iter::from_fn(|| queue.pop()).collect()
    }

    #[test]
    fn a_query_overtakes_a_bulk_write_in_progress() {
        let mut queue = queue_of(&[(A, Lane::Bulk, "abcd")]);
        assert_eq!(queue.pop(), Some('a'));
        queue.push(A, Lane::Query, vec!['Q']).unwrap();
        assert_eq!(drain(&mut queue), "Qbcd");
    }

    #[test]
    fn a_flood_of_queries_does_not_starve_writes() {
        let mut queue = queue_of(&[(A, Lane::Query, &"Q".repeat(20)), (B, Lane::Bulk, "ab")]);
        assert_eq!(drain(&mut queue), "QQQQQQQQaQQQQQQQQbQQQQ");
    }

    #[test]
    fn queries_that_delayed_no_write_do_not_count_against_later_ones() {
        let mut queue = queue_of(&[(A, Lane::Query, "QQQQQQQQR")]);
        for _ in 0..QUERY_STREAK {
            queue.pop();
        }
        queue.push(B, Lane::Single, vec!['a']).unwrap();
        assert_eq!(drain(&mut queue), "Ra");
    }

    #[test]
    fn tenants_take_turns() {
        for lane in [Lane::Query, Lane::Single, Lane::Bulk] {
            let mut queue = queue_of(&[(A, lane, "abcd"), (B, lane, "12")]);
            assert_eq!(drain(&mut queue), "a1b2cd");
        }
    }

    #[test]
    fn a_tenants_single_and_bulk_writes_alternate() {
        let mut queue = queue_of(&[(A, Lane::Bulk, "abcd"), (A, Lane::Single, "12")]);
        assert_eq!(drain(&mut queue), "1a2bcd");
    }

    #[test]
    fn abandoned_work_is_dropped_and_idle_tenants_are_forgotten() {
        let mut queue = queue_of(&[(A, Lane::Bulk, "--a-"), (B, Lane::Query, "--")]);
        assert_eq!(drain(&mut queue), "a");
        assert!(queue.queries.backlogs.is_empty() && queue.documents.backlogs.is_empty());
    }

    #[test]
    fn a_full_lane_refuses_only_that_tenants_work_of_that_kind() {
        let mut queue = queue_of(&[(A, Lane::Bulk, &"a".repeat(Lane::Bulk.share() - 1))]);
        assert_eq!(
            queue.push(A, Lane::Bulk, vec!['x'; 2]),
            Err(EmbedError::Busy)
        );
        assert_eq!(queue.push(A, Lane::Single, vec!['s']), Ok(()));
        assert_eq!(queue.push(A, Lane::Query, vec!['q']), Ok(()));
        assert_eq!(queue.push(B, Lane::Bulk, vec!['b'; 2]), Ok(()));
        assert!(!drain(&mut queue).contains('x'));
    }

    #[test]
    fn abandoned_work_does_not_use_up_a_share() {
        let mut queue = queue_of(&[(A, Lane::Query, &"-".repeat(Lane::Query.share()))]);
        assert_eq!(queue.push(A, Lane::Query, vec!['q']), Ok(()));
    }

    #[test]
    fn an_idle_tenant_may_send_more_than_its_share_in_one_call() {
        let jobs = "a".repeat(Lane::Bulk.share() + 1);
        assert_eq!(drain(&mut queue_of(&[(A, Lane::Bulk, &jobs)])), jobs);
    }
}
