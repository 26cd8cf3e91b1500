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

impl PageInfo {
    pub fn of<T>(page: &Page<T>, cursor: fn(&T) -> String) -> Self {
        Self {
            has_next_page: page.has_next,
            has_previous_page: page.has_previous,
            start_cursor: page.items.first().map(cursor),
            end_cursor: page.items.last().map(cursor),
        }
    }
}

/// Declares a connection, which is a page and whatever else it holds. Its item's position in the
/// list makes the cursor.
macro_rules! connection {
    (
        $(#[doc = $doc:literal])+
        $connection:ident $(($($held:ty),+))?, $edge:ident, |$item:ident: $node:ty| $position:expr $(, $($more:tt)+)?
    ) => {
        pub struct $connection($crate::page::Page<$node>, $($($held),+)?);

        impl $connection {
            fn cursor($item: &$node) -> String {
                $crate::page::cursor(&$position)
            }
        }
        pub struct $edge<'a>(&'a $node);

        /// An item with its place in the list.
        #[async_graphql::Object]
        impl $edge<'_> {
            /// The item's place, for `after` or `before`.
            async fn cursor(&self) -> String {
                $connection::cursor(self.0)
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
                &self.0.items
            }

            /// The items of this page, each with its cursor.
            async fn edges(&self) -> Vec<$edge<'_>> {
                self.0.items.iter().map($edge).collect()
            }

            /// Where this page lies in the list.
            async fn page_info(&self) -> $crate::graphql::connection::PageInfo {
                $crate::graphql::connection::PageInfo::of(&self.0, Self::cursor)
            }

            $($($more)+)?
        }
    };
}
pub(super) use connection;
