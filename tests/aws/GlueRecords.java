import com.amazonaws.services.schemaregistry.common.AWSSerializerInput;
import com.amazonaws.services.schemaregistry.common.configs.GlueSchemaRegistryConfiguration;
import com.amazonaws.services.schemaregistry.serializers.GlueSchemaRegistrySerializationFacade;
import com.amazonaws.services.schemaregistry.utils.apicurio.FileDescriptorUtils;
import com.google.protobuf.DynamicMessage;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecordBuilder;
import software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider;
import software.amazon.awssdk.services.glue.model.DataFormat;

/** Prints in base64 an Avro record, the same compressed, and a nested Protobuf message. */
public class GlueRecords {
    static final String AVRO = """
        {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, {"name": "item", "type": "string"}]}""";
    /** By name, the nested message is the third; in the file, and level by level, it is not. */
    static final String PROTOBUF = """
        syntax = "proto3"; package shop;
        message Basket { message Line { int32 count = 1; } string owner = 1; }
        message Zone { string name = 1; }
        message Address { string street = 1; }
        message Coupon { string code = 1; }""";

    public static void main(String[] arguments) throws Exception {
        var order = new GenericRecordBuilder(new Schema.Parser().parse(AVRO)).set("id", 7L).set("item", "kettle").build();
        print(DataFormat.AVRO, AVRO, order, "NONE");
        print(DataFormat.AVRO, AVRO, order, "ZLIB");
        var file = FileDescriptorUtils.protoFileToFileDescriptor(PROTOBUF, "shop.proto", Optional.of("shop"));
        var line = file.findMessageTypeByName("Basket").findNestedTypeByName("Line");
        var message = DynamicMessage.newBuilder(line).setField(line.findFieldByName("count"), 3).build();
        print(DataFormat.PROTOBUF, PROTOBUF, message, "NONE");
        System.exit(0);
    }

    static void print(DataFormat format, String schema, Object record, String compression) {
        var settings = new GlueSchemaRegistryConfiguration(new HashMap<String, Object>(Map.of(
                "region", System.getenv("AWS_REGION"),
                "endpoint", System.getenv("AWS_ENDPOINT_URL"),
                "schemaAutoRegistrationEnabled", true,
                "compression", compression)));
        var serializer = GlueSchemaRegistrySerializationFacade.builder()
                .credentialProvider(EnvironmentVariableCredentialsProvider.create())
                .glueSchemaRegistryConfiguration(settings)
                .build();
        var input = AWSSerializerInput.builder()
                .schemaDefinition(schema)
                .schemaName(format + compression)
                .dataFormat(format.name())
                .build();
        UUID version = serializer.getOrRegisterSchemaVersion(input);
        System.out.println(Base64.getEncoder().encodeToString(serializer.serialize(format, record, version)));
    }
}
