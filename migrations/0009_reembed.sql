-- Keeps a gateway from mixing its model's vectors with another's.

-- Part of the hook. The lock that reading the table takes lasts until the transaction ends, and
-- `memward reembed` locks the table alone, so no write that passed this check outlasts a switch.
CREATE FUNCTION require_model(name_hex text, size integer, writes boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF name_hex IS NOT NULL AND NOT EXISTS (
        SELECT FROM embedding_model
        WHERE name = convert_from(decode(name_hex, 'hex'), 'UTF8') AND dimension = size
          AND (next_name IS NULL OR NOT writes))
    THEN
        RAISE 'the embedding model has been switched' USING ERRCODE = 'MW001';
    END IF;
END $$;
