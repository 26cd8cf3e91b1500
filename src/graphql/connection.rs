//! Relay-style connections over a [`Page`].

use async_graphql::SimpleObject;

use crate::page::Page;

/// Where a page lies in its list.
#[derive(SimpleObject)]
pub struct PageInfo {
    /// Whether more items follow this page.
    has_next_page: bool,
    /// Whether items come before this page.
    has_previous_page: bool,
    /// Pass as `before` to get the previous page.
    start_cursor: Option<String>,
    /// Pass as `after` to get the next page.
    end_cursor: Option<String>,
}

/// An item of a connection.
pub trait Paged {
    fn cursor(&self) -> String;
}

impl<T: Paged> From<&Page<T>> for PageInfo {
    fn from(page: &Page<T>) -> Self {
        Self {
            has_next_page: page.has_next,
            has_previous_page: page.has_previous,
            start_cursor: page.items.first().map(Paged::cursor),
            end_cursor: page.items.last().map(Paged::cursor),
        }
    }
}

/// Gives a struct with a `page` field its `nodes`, `edges` and `pageInfo`, and any more fields.
macro_rules! connection {
    ($(#[doc = $doc:literal])+ $connection:ident, $edge:ident, $node:ty { $($more:tt)* }) => {
        pub struct $edge<'a>(&'a $node);

        /// An item with its place in the list.
        #[async_graphql::Object]
        impl $edge<'_> {
            /// The item's place, for `after` or `before`.
            async fn cursor(&self) -> String {
                $crate::graphql::connection::Paged::cursor(self.0)
            }

            /// The item.
            async fn node(&self) -> &$node {
                self.0
            }
        }

        $(#[doc = $doc])+
        #[async_graphql::Object]
        impl $connection {
            /// The items of this page.
            async fn nodes(&self) -> &[$node] {
                &self.page.items
            }

            /// The items of this page, each with its cursor.
            async fn edges(&self) -> Vec<$edge<'_>> {
                self.page.items.iter().map($edge).collect()
            }

            /// Where this page lies in the list.
            async fn page_info(&self) -> $crate::graphql::connection::PageInfo {
                (&self.page).into()
            }

            $($more)*
        }
    };
}
pub(super) use connection;
