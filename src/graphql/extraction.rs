//! Following and retrying the extraction of facts.

use async_graphql::{Context, ID, Object};
use uuid::Uuid;

use super::{Access, enums::ExtractionStatus, memory::Memory, scalars};
use crate::{
    error::Result,
    extraction::{self, ExtractionReader, Extractor},
    memory::Reader,
    page,
    request::View,
};

pub struct Extraction(View, extraction::Extraction);

impl Extraction {
    pub(super) async fn read(view: &View, id: Uuid) -> Result<Option<Self>> {
        Ok(view
            .permit::<ExtractionReader>()?
            .extraction(id)
            .await?
            .map(|row| Self(view.clone(), row)))
    }
}

/// A model's work on the turns of one `addMessages`. It can be looked up for 30 days after it ends.
#[Object]
impl Extraction {
    /// The extraction's id.
    async fn id(&self) -> ID {
        self.1.id.into()
    }

    /// How far it has come.
    async fn status(&self) -> ExtractionStatus {
        extraction::Status::of(&self.1).into()
    }

    /// The facts that it stored and that are still there. It needs `memory:read`.
    async fn facts(&self) -> Result<Vec<Memory>> {
        let facts = self
            .0
            .permit::<Reader>()?
            .memories_among(&self.1.facts)
            .await?;
        Ok(facts
            .into_iter()
            .map(|shown| Memory::new(&self.0, shown))
            .collect())
    }

    /// Why the last attempt failed.
    async fn problem(&self) -> Option<&str> {
        self.1.problem.as_deref()
    }
}

#[derive(Default)]
pub struct ExtractionQuery;

#[Object]
impl ExtractionQuery {
    /// One extraction. Null if the caller has none with this id.
    async fn extraction(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The extraction's id.")] id: ID,
    ) -> Result<Option<Extraction>> {
        Extraction::read(ctx.view(), scalars::lookup(&id)).await
    }

    /// Extractions, oldest first.
    async fn extractions(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "Only those in this state, such as FAILED.")] status: Option<
            ExtractionStatus,
        >,
        #[graphql(desc = "At most 100. 20 when left out.")] first: Option<i32>,
        #[graphql(desc = "Start after the one with this id.")] after: Option<ID>,
    ) -> Result<Option<Vec<Extraction>>> {
        let reader = ctx.permit::<ExtractionReader>()?;
        let rows = reader
            .extractions(
                status.map(Into::into),
                scalars::optional_uuid("after", after)?,
                page::size("first", first, page::DEFAULT_SIZE)?,
            )
            .await?;
        Ok(Some(
            rows.into_iter()
                .map(|row| Extraction(ctx.view().clone(), row))
                .collect(),
        ))
    }
}

#[derive(Default)]
pub struct ExtractionMutation;

#[Object]
impl ExtractionMutation {
    /// Starts a FAILED extraction over. Any other is returned as it is.
    async fn retry_extraction(
        &self,
        ctx: &Context<'_>,
        #[graphql(desc = "The extraction's id.")] id: ID,
    ) -> Result<Option<Extraction>> {
        let row = ctx
            .permit::<Extractor>()?
            .retry(scalars::lookup(&id))
            .await?;
        Ok(Some(Extraction(ctx.view().later(), row)))
    }
}
