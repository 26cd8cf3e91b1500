//! The gateway is killed, or told to stop.

use nix::sys::signal::Signal;

use super::{load::Load, site::Site};

#[tokio::test]
async fn kill_9_loses_no_acknowledged_write_and_leaves_no_half_batch() {
    let (site, mut first) = Site::start().await;
    let load = Load::start(&site).await;
    first.kill().await;

    let mut second = site.serve().await;
    load.advance(2).await;
    let hold = site.hold_writes().await;
    load.keep_busy();
    site.until_a_write_is_held().await;
    second.kill().await;
    hold.rollback().await.unwrap();

    let third = site.serve().await;
    let ledgers = load.finish().await;
    site.check(&ledgers, &[&first, &second, &third]).await;
    site.until_evicted(&ledgers).await;
}

#[tokio::test]
async fn sigterm_under_load_answers_every_write_that_it_stores() {
    let (site, mut first) = Site::start().await;
    let load = Load::start(&site).await;
    let hold = site.hold_writes().await;
    load.keep_busy();
    site.until_a_write_is_held().await;
    first.process.signal(Signal::SIGTERM);
    first.process.line_with("stopping").await;
    hold.rollback().await.unwrap();
    assert!(first.ended().await.success());

    let second = site.serve().await;
    let ledgers = load.finish().await;
    site.check(&ledgers, &[&first, &second]).await;
    for ledger in &ledgers {
        for content in site.stored(&ledger.tenant).await {
            let was_answered = ledger.batch_of(&content).was_answered;
            assert!(was_answered, "the writer of {content:?} was cut off");
        }
    }
}
