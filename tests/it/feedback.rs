//! Votes, and what they do to usefulness and the hot set.

use crate::support::{Answer, App, Client, json};

const COUNTS: &str = "helpfulVotes unhelpfulVotes usefulness";

pub async fn vote(voter: &Client, id: &str, helpful: bool) -> Answer {
    let vote =
        format!("mutation($input: FeedbackInput!) {{ feedback(input: $input) {{ {COUNTS} }} }}");
    voter
        .send(
            &vote,
            json!({"input": {"memoryId": id, "helpful": helpful}}),
        )
        .await
}

#[tokio::test]
async fn each_caller_has_one_vote_and_can_replace_it() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "the shop opens at nine").await;
    let before = org.memory(&id, "revision updatedAt content").await;
    assert_eq!(org.memory(&id, COUNTS).await["usefulness"], 0.5);
    let other_key = app.key(&org, &[], None, None).await;
    let anas_key = app.key(&org, &[], None, Some("ana")).await;
    for (voter, helpful, yes, no) in [
        (&org, true, 1, 0),
        (&org, true, 1, 0),
        (&org, false, 0, 1),
        (&other_key, true, 1, 1),
        (&org.acting_for("ana"), false, 1, 2),
        (&anas_key, true, 2, 1),
    ] {
        let usefulness = f64::from(yes + 1) / f64::from(yes + no + 2);
        let counts = json!({"helpfulVotes": yes, "unhelpfulVotes": no, "usefulness": usefulness});
        assert_eq!(vote(voter, &id, helpful).await.data()["feedback"], counts);
        assert_eq!(org.memory(&id, COUNTS).await, counts);
    }
    assert_eq!(org.memory(&id, "revision updatedAt content").await, before);
}

#[tokio::test]
async fn votes_move_a_memory_in_the_hot_set() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let older = org.remember(&agent, "older").await;
    org.remember(&agent, "newer").await;
    vote(&org, &older, true).await.data();
    assert_eq!(org.hot(&agent, 2).await, ["older", "newer"]);
    vote(&org, &older, false).await.data();
    assert_eq!(org.hot(&agent, 2).await, ["newer", "older"]);
}

#[tokio::test]
async fn counts_stay_right_when_votes_race_or_are_deleted() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.remember(&agent, "the shop opens at nine").await;
    let voters: Vec<_> = (0..24)
        .map(|n| org.acting_for(&format!("u{}", n % 8)))
        .collect();
    for answer in futures::future::join_all(voters.iter().map(|voter| vote(voter, &id, true))).await
    {
        answer.data();
    }
    assert_eq!(org.memory(&id, COUNTS).await["helpfulVotes"], 8);
    app.sql("DELETE FROM memory_votes WHERE actor_id IN ('u0', 'u1')")
        .await;
    assert_eq!(org.memory(&id, COUNTS).await["helpfulVotes"], 6);
    app.sql("DELETE FROM agents").await;
    assert_eq!(app.value("SELECT count(*) FROM memory_votes").await, 0);
}

#[tokio::test]
async fn a_vote_shows_nothing_that_the_voter_may_not_read() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let id = org.acting_for("ana").remember(&agent, "has a cat").await;
    vote(&org.acting_for("rui"), &id, true)
        .await
        .fails("NOT_FOUND", "memoryId");
    let writer = app.key(&org, &["memory:write"], None, None).await;
    vote(&writer, &id, true)
        .await
        .fails("FORBIDDEN", "memory:read");
}
