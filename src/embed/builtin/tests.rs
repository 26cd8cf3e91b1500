//! The real model. The first run downloads it into the cache folder.

use std::path::PathBuf;

use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::embed::{Embedder, Embedding};

const TENANT: Uuid = Uuid::nil();

async fn embedder() -> &'static Embedder {
    static SHARED: OnceCell<Embedder> = OnceCell::const_new();
    let load = || async {
        let cache = std::env::var_os("MEMWARD_CACHE_DIR")
            .map_or_else(|| dirs::cache_dir().unwrap().join("memward"), PathBuf::from);
        let dir = cache.join("models").join(Embedder::BUILTIN_MODEL);
        Embedder::builtin(&dir).await.unwrap()
    };
    SHARED.get_or_init(load).await
}

async fn embed(text: &str) -> Embedding {
    embedder().await.embed_query(TENANT, text).await.unwrap()
}

/// The expected numbers come from onnxruntime, with sentence-transformers' tokenizer, its limit
/// of 256 tokens and its mean pooling.
#[tokio::test]
async fn vectors_match_the_reference_implementation() {
    let long: String = (0..3000).map(|n| format!("note {n} ")).collect();
    for (text, expected) in [
        (
            "This is an example sentence",
            [0.06766, 0.0635, 0.04871, 0.0793],
        ),
        (
            "Zoë's CAFÉ in 札幌 costs €4.50 🙂",
            [0.05396, -0.00767, 0.08422, 0.01676],
        ),
        ("", [-0.11884, 0.0483, -0.00255, -0.01101]),
        (&long, [-0.01697, 0.00419, -0.01652, -0.02393]),
    ] {
        let vector = embed(text).await;
        assert_eq!(vector.as_slice().len(), Embedder::BUILTIN_DIMENSION);
        for (found, expected) in vector.as_slice().iter().zip(expected) {
            assert!(
                (found - expected).abs() < 5e-5,
                "{text:.30}: {found} for {expected}"
            );
        }
    }
}

#[tokio::test]
async fn a_vector_does_not_depend_on_its_batch() {
    let texts = [
        "a cat",
        "The quarterly report is due on Friday.",
        "\0",
        "dog",
    ];
    let batch = embedder()
        .await
        .embed_documents(TENANT, texts.map(String::from).into());
    let vectors = batch.await.unwrap();
    assert_eq!(vectors.len(), texts.len());
    for (text, vector) in texts.into_iter().zip(vectors) {
        assert_eq!(vector, embed(text).await, "{text}");
    }
}

#[tokio::test]
async fn a_long_text_with_few_tokens_is_read_to_its_end() {
    let spread = format!("green{}tea", " ".repeat(10_000));
    assert_eq!(embed(&spread).await, embed("green tea").await);
}
