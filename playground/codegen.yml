# Checks the console's operations and GraphiQL's examples against the schema, and types them.
schema: ../schema/schema.graphql
documents: src/**/*.graphql
generates:
  generated/api.ts:
    plugins: [typescript, typescript-operations, typed-document-node]
    config:
      enumsAsTypes: true
      skipTypename: true
      useTypeImports: true
      strictScalars: true
      scalars: { DateTime: string, JSON: unknown }
