/* Runs an exported one-channel graph hop by hop on the ONNX Runtime C API.
 *
 *   cc run_onnx.c -I$ORT/include/onnxruntime/core/session \
 *      -L$ORT/lib -Wl,-rpath,$ORT/lib -lonnxruntime -o run_onnx
 *   ./run_onnx model.onnx audio.f32 enhanced.f32 levels.f32
 *
 * The files are raw 32-bit floats. levels.f32 holds the current levels, frame after frame.
 */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static void check(OrtStatus *status) {
    if (status) fail("ONNX Runtime", ort->GetErrorMessage(status));
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) fail(path, "cannot be opened");
    return file;
}

static float *values(OrtValue *tensor) {
    void *data;
    check(ort->GetTensorMutableData(tensor, &data));
    return data;
}

static int64_t number(OrtModelMetadata *metadata, OrtAllocator *allocator, const char *key) {
    char *text;
    check(ort->ModelMetadataLookupCustomMetadataMap(metadata, allocator, key, &text));
    if (!text) fail(key, "is not in the graph's metadata");
    int64_t value = atoll(text);
    check(ort->AllocatorFree(allocator, text));
    return value;
}

int main(int argc, char **argv) {
    if (argc != 5) fail("usage", "run_onnx model.onnx audio.f32 enhanced.f32 levels.f32");
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtAllocator *allocator;
    OrtModelMetadata *metadata;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "cienv", &env));
    check(ort->DisableTelemetryEvents(env));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, 1));
    check(ort->CreateSession(env, argv[1], options, &session));
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetModelMetadata(session, &metadata));

    int64_t hop = number(metadata, allocator, "hop_samples");
    int64_t audio_shape[] = {1, 1, hop};
    int64_t state_shape[] = {1, number(metadata, allocator, "state_size")};
    const ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    OrtValue *in[2];
    check(ort->CreateTensorAsOrtValue(allocator, audio_shape, 3, type, &in[0]));
    check(ort->CreateTensorAsOrtValue(allocator, state_shape, 2, type, &in[1]));
    memset(values(in[1]), 0, state_shape[1] * sizeof(float));

    const char *in_names[] = {"audio", "state"};
    const char *out_names[] = {"enhanced", "current_level", "next_state"};
    FILE *audio = open_file(argv[2], "rb");
    FILE *enhanced = open_file(argv[3], "wb"), *levels = open_file(argv[4], "wb");
    while (fread(values(in[0]), sizeof(float), hop, audio) == (size_t)hop) {
        OrtValue *out[3] = {NULL, NULL, NULL};
        check(ort->Run(session, NULL, in_names, (const OrtValue *const *)in, 2, out_names, 3, out));
        fwrite(values(out[0]), sizeof(float), hop, enhanced);

        /* (1, ears, channels, frames). The number of frames may change from hop to hop. */
        int64_t shape[4];
        OrtTensorTypeAndShapeInfo *info;
        check(ort->GetTensorTypeAndShape(out[1], &info));
        check(ort->GetDimensions(info, shape, 4));
        ort->ReleaseTensorTypeAndShapeInfo(info);
        for (int64_t frame = 0; frame < shape[3]; frame++)
            for (int64_t channel = 0; channel < shape[2]; channel++)
                fwrite(values(out[1]) + channel * shape[3] + frame, sizeof(float), 1, levels);

        ort->ReleaseValue(out[0]);
        ort->ReleaseValue(out[1]);
        ort->ReleaseValue(in[1]);
        in[1] = out[2];
    }
    if (fclose(enhanced) || fclose(levels)) fail("output", "could not be written");
    fclose(audio);
    ort->ReleaseValue(in[0]);
    ort->ReleaseValue(in[1]);
    ort->ReleaseModelMetadata(metadata);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
