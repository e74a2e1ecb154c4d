"""Reading the order exports of any shop: sheet, layout, typed columns, draft, order."""
